/* Inspects a `.weir` file. Of the source it has only the name and operator of one node for each
 * step, so those stand in for the graph, and buffers for its values. */
#include "runtime/program.h"
#include "tools/inspect/inspection.h"

#include <inttypes.h>

enum { MOST_WRITERS = 64 }; /* of one buffer, that a reader lists */

/* The quote that ends the name in: node "fc1" (Gemm, opset 17), or in: input "x". */
static const char *end_of_name(const char *origin)
{
    const char *start = strchr(origin, '"');
    const char *end = start ? strstr(start + 1, "\" (") : NULL;
    end = end ? end : strrchr(origin, '"');
    return end == start ? NULL : end;
}

const char *name_in_origin(arena *a, const char *origin)
{
    const char *end = end_of_name(origin);
    if (!end)
        return origin;
    const char *start = strchr(origin, '"') + 1;
    return arena_printf(a, "%.*s", (int)(end - start), start);
}

static const char *op_of(const weir_inspection *in, const weir_inspected_step *step)
{
    const char *end = end_of_name(in->e.strings + in->e.steps[step->id].origin);
    if (end && end[1] == ' ' && end[2] == '(')
        return arena_printf(in->arena, "%.*s", (int)strcspn(end + 3, ",)"), end + 3);
    return step->kernel == WEIR_NO_ID ? step->kind : in->kernels[step->kernel].schedule;
}

/* ---- The graph ---------------------------------------------------------------------------- */

static int32_t add_value(weir_inspection *in, const weir_inspected_buffer *b, record_role role,
                         const record_node *producer)
{
    import_record *r = &in->record;
    const char *name = b->name ? b->name : arena_printf(r->arena, "buffer %" PRId32, b->id);
    int32_t value = record_add_value(r, name, role, producer ? producer->index : RECORD_NONE);
    r->values.items[value]->type = b->type;
    r->values.items[value]->is_output = is_word(b->kind, "output");
    return value;
}

/* `contents` has, for each buffer, the values that have been written to it so far. */
static void add_node(weir_inspection *in, weir_inspected_step *step, weir_ids *contents)
{
    arena *a = in->arena;
    int32_t parent = step->parent == WEIR_NO_ID ? RECORD_NONE : in->steps[step->parent].node;
    record_node *node =
        record_add_node(&in->record, step->name, op_of(in, step), "", parent, step->region);
    step->node = node->index;
    ids_push(a, &step->nodes, node->index);
    for (size_t i = 0; i < step->reads.count; i++) {
        const weir_inspected_buffer *b = &in->buffers[step->reads.items[i]];
        weir_ids *values = &contents[b->id];
        if (!values->count && !b->writers.count)
            ids_push(
                a, values,
                add_value(in, b, is_word(b->kind, "input") ? RECORD_INPUT : RECORD_CONSTANT, NULL));
        for (size_t k = 0; k < values->count && k < MOST_WRITERS; k++)
            VEC_PUSH(a, &node->inputs, values->items[k]);
    }
    for (size_t i = 0; i < step->writes.count; i++) {
        weir_inspected_buffer *b = &in->buffers[step->writes.items[i]];
        b->name = b->name ? b->name : step->name;
        int32_t value = add_value(in, b, RECORD_COMPUTED, node);
        ids_push(a, &contents[b->id], value);
        VEC_PUSH(a, &node->outputs, value);
    }
}

static void make_source(weir_inspection *in)
{
    weir_ids *contents = ARENA_ARRAY(in->arena, weir_ids, in->model.buffer_count);
    for (size_t i = 0; i < in->step_order.count; i++)
        add_node(in, &in->steps[in->step_order.items[i]], contents);
    graph_from_record(in, &in->record, &in->source);
    for (size_t i = 0; i < in->model.step_count; i++) {
        const weir_inspected_step *step = &in->steps[i];
        weir_inspected_node *node = &in->source.nodes[step->node];
        node->fate = "computed";
        node->flops = saturating_mul(step->flops, step->calls);
        ids_push(in->arena, &node->steps, step->id);
    }
}

/* ---- The file ----------------------------------------------------------------------------- */

static const char *variant_name(arena *a, const format_variant *variant)
{
    return arena_printf(a, "%.*s", (int)sizeof variant->name, variant->name);
}

/* That of the options' target, if they have one, and otherwise the best. */
static weir_status choose_variant(weir_inspection *in, const format_header *header,
                                  size_t *out_index)
{
    const format_variant *variants = (const format_variant *)(header + 1);
    buffer names = {.arena = in->arena};
    for (size_t i = 0; i < header->variant_count; i++)
        buffer_printf(&names, "%s%s", i ? "," : "", variant_name(in->arena, &variants[i]));
    weir_inspected_pair entry = {"targets", names.bytes};
    in->model.metadata =
        (weir_inspected_pairs){ARENA_COPY(in->arena, weir_inspected_pair, &entry, 1), 1};

    *out_index = 0;
    const target_list *asked = &in->compilation.options->targets;
    if (!asked->count && !asked->cuda.count && !asked->has_present_gpus)
        return NULL;
    const char *name = asked->cuda.count || asked->has_present_gpus ? "cuda" : asked->items[0].name;
    for (; *out_index < header->variant_count; ++*out_index)
        if (is_word(variant_name(in->arena, &variants[*out_index]), name))
            return NULL;
    return status_new(WEIR_INVALID_ARGUMENT, "the model was compiled for %s, and not for %s",
                      names.bytes, name);
}

weir_status inspect_executable(weir_inspection *in, const void *bytes, size_t size)
{
    if ((uintptr_t)bytes % FORMAT_ALIGNMENT) {
        char *room = arena_alloc(in->arena, size + FORMAT_ALIGNMENT, 1);
        bytes = memcpy(room + (-(uintptr_t)room & (FORMAT_ALIGNMENT - 1)), bytes, size);
    }
    size_t index;
    TRY(executable_open_variant(bytes, size, 0, &in->e));
    TRY(choose_variant(in, bytes, &index));
    if (index)
        TRY(executable_open_variant(bytes, size, index, &in->e));
    in->record.format = "weir";
    in->model.target = variant_name(in->arena, in->e.variant);
    TRY(read_plan(in));
    make_source(in);
    if (in->e.rows[FORMAT_MODULES])
        VEC_PUSH(in->arena, &in->stages, "ptx");
    return NULL;
}
