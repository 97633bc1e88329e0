/* Prints the plan as text: its fusion groups, its graph of steps, and its memory. */
#include "tools/inspect/print/print.h"

#include <inttypes.h>

static const char *id_text(const view *v, int32_t id)
{
    return id == WEIR_NO_ID ? "" : arena_printf(v->arena, "%" PRId32, id);
}

static const char *or_blank(const view *v, const char *text)
{
    return quote_bare(v->arena, text ? text : "");
}

static int depth_of(const view *v, const weir_inspected_step *step)
{
    int depth = 0;
    for (; step->parent != WEIR_NO_ID; step = v->m->steps[step->parent])
        depth++;
    return depth;
}

static void print_assumptions(const view *v)
{
    if (v->m->size_count)
        buffer_printf(v->out, "Assuming %s.\n", sizes_text(v->arena, v->m));
    if (v->m->is_estimate)
        buffer_printf(v->out, "Sizes and loop lengths that data decides count as 1.\n");
}

/* ---- Fusion ------------------------------------------------------------------------------- */

static void print_group(const view *v, const weir_inspected_step *step)
{
    arena *a = v->arena;
    int indent = 4 * depth_of(v, step);
    buffer_printf(v->out, "%*sstep %" PRId32 ": %s", indent, "", step->id,
                  step_text(a, v->m, step));
    if (step->kernel != WEIR_NO_ID)
        buffer_printf(v->out, ", kernel %" PRId32, step->kernel);
    if (step->parent != WEIR_NO_ID)
        buffer_printf(v->out, ", in \"%s\" of step %" PRId32, step->region, step->parent);
    buffer_printf(v->out, "\n");
    for (size_t i = 0; i < step->nodes.count; i++) {
        const weir_inspected_node *node = v->m->source->nodes[step->nodes.items[i]];
        buffer_printf(v->out, "%*s  %-10s%s %s%s\n", indent, "", i ? "" : "nodes",
                      op_text(a, node->domain, node->op), quote_name(a, node->name),
                      node->stage ? arena_printf(a, ", merged at \"%s\"", node->stage) : "");
    }
    if (step->ops)
        buffer_printf(v->out, "%*s  %-10s%s%s%s\n", indent, "", "computes", or_blank(v, step->ops),
                      step->type ? " -> " : "", or_blank(v, step->type));
    for (size_t i = 0; i < step->refusal_count; i++)
        buffer_printf(v->out, "%*s  %-10s%s: %s\n", indent, "", i ? "" : "stops",
                      step->refusals[i]->reason, quote_bare(a, step->refusals[i]->message));
}

void print_fusion(const view *v)
{
    weir_ids order = v->in->step_order;
    for (size_t i = 0; i < order.count; i++)
        if (is_shown(v->steps, order.items[i]))
            print_group(v, v->m->steps[order.items[i]]);
}

/* ---- Tasks -------------------------------------------------------------------------------- */

void print_tasks(const view *v)
{
    const weir_inspected_model *m = v->m;
    arena *a = v->arena;
    bool has_plans = v->in->e.rows[FORMAT_PLANS] > 1;
    size_t critical_count = 0;
    table t = {a, .sides = "lrrllrrrrl"};
    TABLE_ROW(&t, "", "step", "plan", "schedule", "after", "calls", "tiles", "FLOP", "traffic",
              "node");
    for (size_t i = 0; i < m->step_count; i++) {
        const weir_inspected_step *step = m->steps[v->in->step_order.items[i]];
        critical_count += step->is_critical;
        if (!is_shown(v->steps, step->id))
            continue;
        const char *schedule = arena_printf(
            a, "%*s%s%s%s", 2 * depth_of(v, step), "",
            is_word(step->region, "then") || is_word(step->region, "else") ? step->region : "",
            is_word(step->region, "then") || is_word(step->region, "else") ? ": " : "",
            step_text(a, m, step));
        TABLE_ROW(&t, step->is_critical ? "*" : "", id_text(v, step->id),
                  has_plans ? id_text(v, step->plan) : "", schedule,
                  ids_text(a, step->predecessors),
                  step->calls == 1 ? "" : count_text(a, step->calls, ""),
                  step->kernel == WEIR_NO_ID ? "" : count_text(a, step->tiles, ""),
                  count_or_blank(a, step->flops), step->bytes ? bytes_text(a, step->bytes) : "",
                  quote_bare(a, step->name));
    }
    table_print(v->out, &t);
    buffer_printf(v->out, "\n* The critical path: %zu of %s, with %s of the work.\n",
                  critical_count, counted(a, m->step_count, "step"),
                  share_text(a, 1, m->parallelism));
    print_assumptions(v);
}

/* ---- Memory ------------------------------------------------------------------------------- */

void print_memory(const view *v)
{
    const weir_inspected_model *m = v->m;
    arena *a = v->arena;
    bool has_plans = v->in->e.rows[FORMAT_PLANS] > 1;
    int64_t unshared = 0;
    size_t arena_count = 0, constant_count = 0;
    table t = {a, .sides = "rlrrrllll"};
    TABLE_ROW(&t, "buffer", "kind", "plan", "offset", "size", "writers", "readers", "type", "name");
    for (size_t i = 0; i < m->buffer_count; i++) {
        const weir_inspected_buffer *b = m->buffers[i];
        bool is_constant = is_word(b->kind, "constant");
        constant_count += is_constant;
        arena_count += b->offset >= 0;
        unshared = saturating_add(
            unshared, b->offset >= 0
                          ? saturating_mul(ceil_div(b->bytes, FORMAT_ALIGNMENT), FORMAT_ALIGNMENT)
                          : 0);
        if (is_shown(v->buffers, b->id) && (!is_constant || v->named))
            TABLE_ROW(&t, id_text(v, b->id), b->kind, has_plans ? id_text(v, b->plan) : "",
                      b->offset < 0 ? "" : arena_printf(a, "%" PRId64, b->offset),
                      bytes_text(a, b->bytes), ids_text(a, b->writers), ids_text(a, b->readers),
                      or_blank(v, b->type), or_blank(v, b->name));
    }
    table_print(v->out, &t);
    buffer_printf(v->out, "\nThe arena takes %s for %s, which would take %s apart.\n",
                  bytes_text(a, m->arena_bytes), counted(a, arena_count, "buffer"),
                  bytes_text(a, unshared));
    buffer_printf(v->out, "The weights take %s in %s.\n", bytes_text(a, m->weight_bytes),
                  counted(a, constant_count, "buffer"));
    print_assumptions(v);
}
