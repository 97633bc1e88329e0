/* The constructor of calls, which folds and deduplicates those of pure built-in functions. */
#include "ir/build.h"

#include "ir/eval.h"
#include "ir/eval/cost.h"
#include "runtime/operators/builtin.h"

#include <string.h>

enum { MOST_FOLDED = 1 << 20 /* elements */, MOST_ATTRIBUTE_BYTES = 1 << 30 };

/* ---- Checks ------------------------------------------------------------------------------- */

bool build_accepts_callee(ir_graph *g, const ir_callee *callee)
{
    map names = {0};
    size_t room = MOST_ATTRIBUTE_BYTES;
    for (size_t i = 0; i < callee->attribute_count && !ir_failed(g); i++) {
        const weir_attribute *a = &callee->attributes[i];
        size_t size = attribute_byte_count(&a->value, room);
        if (!a->name)
            BUILD_INVALID(g, "attribute %zu has no name", i);
        else if (size == SIZE_MAX)
            BUILD_INVALID(g, "attribute \"%s\" is malformed, or the attributes pass 1 GiB",
                          a->name);
        else if (map_get(&names, a->name, strlen(a->name) + 1))
            BUILD_INVALID(g, "attribute \"%s\" is given twice", a->name);
        else
            map_put(g->arena, &names, a->name, strlen(a->name) + 1, a);
        room -= size;
    }
    return !ir_failed(g);
}

static ir_node result_draft(const ir_type *type)
{
    return (ir_node){.op = IR_RESULT, .dtype = type->dtype, .rank = type->rank, .dims = type->dims};
}

static bool accepts_results(ir_graph *g, const ir_type *types, int count)
{
    if (count < 1)
        BUILD_INVALID(g, "a call must have a result");
    for (int i = 0; i < count && build_accepts_dims(g, types[i].rank, types[i].dims); i++) {
        ir_node draft = result_draft(&types[i]);
        build_accepts_type(g, &draft);
    }
    return !ir_failed(g);
}

static builtin_kind kind_of(ir_graph *g, const ir_callee *callee, const builtin **out_function)
{
    if (strcmp(callee->domain, BUILTIN_DOMAIN) != 0)
        return BUILTIN_FRESH;
    weir_status status = builtin_find(callee->name, out_function);
    builtin_kind kind = status ? BUILTIN_FRESH : (*out_function)->kind;
    ir_fail_with(g, status);
    return kind;
}

/* ---- Folding ------------------------------------------------------------------------------ */

static bool fits_budget(const ir_node *node, int64_t *budget)
{
    int64_t count = build_fixed_count(node);
    return count >= 0 && (*budget -= count) >= 0;
}

static bool is_foldable(const ir_graph *g, const ir_node *draft, const ir_type *types)
{
    int64_t budget = MOST_FOLDED;
    for (int i = 0; i < draft->input_count; i++)
        if (!draft->inputs[i]->constant || !fits_budget(draft->inputs[i], &budget) ||
            !constant_is_affordable(g->arena, draft->inputs[i]))
            return false;
    for (int i = 0; i < draft->call.result_count; i++) {
        ir_node result = result_draft(&types[i]);
        if (!fits_budget(&result, &budget))
            return false;
    }
    return true;
}

static weir_array allocate_like(arena *a, const ir_node *node)
{
    int64_t *dims = ARENA_ARRAY(a, int64_t, (size_t)node->rank);
    for (int axis = 0; axis < node->rank; axis++)
        dims[axis] = node->dims[axis]->value;
    return (weir_array){node->dtype, node->rank, dims,
                        arena_alloc(a, (size_t)build_fixed_count(node), dtype_size(node->dtype))};
}

static void fold(ir_graph *g, const builtin *function, const ir_node *draft, const ir_type *types,
                 const ir_node **out_results)
{
    arena *scratch = arena_new(g->arena);
    weir_invocation call = ir_invocation(draft->call.callee);
    call.input_count = (size_t)draft->input_count;
    call.output_count = (size_t)draft->call.result_count;
    weir_array *inputs = ARENA_ARRAY(scratch, weir_array, call.input_count);
    weir_array *outputs = ARENA_ARRAY(scratch, weir_array, call.output_count);
    for (size_t i = 0; i < call.input_count; i++) {
        inputs[i] = allocate_like(scratch, draft->inputs[i]);
        build_evaluate(g, draft->inputs[i], inputs[i].data);
    }
    for (size_t i = 0; i < call.output_count; i++) {
        ir_node result = result_draft(&types[i]);
        outputs[i] = allocate_like(scratch, &result);
    }
    call.inputs = inputs;
    call.outputs = outputs;
    if (!ir_failed(g))
        ir_fail_with(g, builtin_run(function, &call));
    for (size_t i = 0; i < call.output_count; i++)
        out_results[i] =
            ir_const(g, outputs[i].dtype, outputs[i].rank, outputs[i].dims, outputs[i].data);
    arena_free(scratch);
}

/* ---- Nodes -------------------------------------------------------------------------------- */

static void add_text(buffer *key, const char *text)
{
    buffer_append(key, text, strlen(text) + 1);
}

void build_add_callee(buffer *key, const ir_callee *callee)
{
    add_text(key, callee->domain);
    add_text(key, callee->name);
    buffer_append(key, &callee->attribute_count, sizeof callee->attribute_count);
    for (size_t i = 0; i < callee->attribute_count; i++) {
        const weir_array *value = &callee->attributes[i].value;
        const int type[] = {value->dtype, value->rank};
        add_text(key, callee->attributes[i].name);
        buffer_append(key, type, sizeof type);
        buffer_append(key, value->dims, (size_t)value->rank * sizeof *value->dims);
        buffer_append(key, value->data, ir_attribute_bytes(value));
    }
}

size_t ir_attribute_bytes(const weir_array *value)
{
    return attribute_byte_count(value, MOST_ATTRIBUTE_BYTES);
}

const ir_callee *build_copy_callee(arena *a, const ir_callee *callee)
{
    weir_attribute *attributes =
        ARENA_COPY(a, weir_attribute, callee->attributes, callee->attribute_count);
    for (size_t i = 0; i < callee->attribute_count; i++) {
        weir_array *value = &attributes[i].value;
        attributes[i].name = arena_printf(a, "%s", attributes[i].name);
        value->data = arena_copy(a, value->data, ir_attribute_bytes(value), 1);
        value->dims = ARENA_COPY(a, int64_t, value->dims, (size_t)value->rank);
    }
    ir_callee copy = {.attributes = attributes, .attribute_count = callee->attribute_count};
    copy.domain = arena_printf(a, "%s", callee->domain);
    copy.name = arena_printf(a, "%s", callee->name);
    return ARENA_COPY(a, ir_callee, &copy, 1);
}

static const ir_node *append(ir_graph *g, const ir_node *draft, const ir_type *types)
{
    ir_node *call = build_append(g, draft);
    const ir_node *owner = call;
    call->call.callee = build_copy_callee(g->arena, draft->call.callee);
    for (int i = 0; i < draft->call.result_count; i++) {
        ir_node result = result_draft(&types[i]);
        result.input_count = 1;
        result.inputs = &owner;
        result.index = i;
        build_unfolded(g, result);
    }
    return call;
}

/* No other node's key starts with IR_CALL. */
static const ir_node *intern(ir_graph *g, const ir_node *draft, const ir_type *types)
{
    buffer key = {.arena = g->arena};
    const int head[] = {IR_CALL, draft->input_count, draft->call.result_count};
    buffer_append(&key, head, sizeof head);
    build_add_callee(&key, draft->call.callee);
    for (int i = 0; i < draft->input_count; i++)
        buffer_append(&key, &draft->inputs[i]->id, sizeof draft->id);
    for (const ir_type *type = types; type < types + draft->call.result_count; type++) {
        buffer_append(&key, (const int[]){type->dtype, type->rank}, sizeof(int[2]));
        for (int axis = 0; axis < type->rank; axis++)
            buffer_append(&key, &type->dims[axis]->id, sizeof type->dims[axis]->id);
    }
    const ir_node *call = map_get(&g->interner->nodes, key.bytes, key.size);
    if (!call || !build_encloses(call->region, g->region)) {
        call = append(g, draft, types);
        map_put(g->arena, &g->interner->nodes, key.bytes, key.size, call);
    }
    return call;
}

void ir_call(ir_graph *g, const ir_callee *callee, const ir_node *const *inputs, int input_count,
             const ir_type *types, int result_count, const ir_node **out_results)
{
    ir_node draft = {.op = IR_CALL,
                     .dtype = WEIR_BOOL,
                     .input_count = input_count,
                     .inputs = inputs,
                     .call = {callee, result_count}};
    const ir_node *call = NULL;
    if (build_accepts(g, inputs, input_count) && build_accepts_callee(g, callee) &&
        accepts_results(g, types, result_count)) {
        const builtin *function = NULL;
        builtin_kind kind = kind_of(g, callee, &function);
        if (kind == BUILTIN_FRESH)
            call = append(g, &draft, types);
        else if (kind == BUILTIN_PURE && is_foldable(g, &draft, types))
            fold(g, function, &draft, types, out_results);
        else
            call = intern(g, &draft, types);
    }
    for (int i = 0; i < result_count && (call || ir_failed(g)); i++)
        out_results[i] = ir_failed(g) ? build_poison(g) : ir_result(g, call, i);
}
