/* Prints the summary, which fits one screen unless the model has many different blockers. */
#include "tools/inspect/print/print.h"

#include <inttypes.h>

enum {
    LABEL_WIDTH = 12,
    MOST_PORTS = 4,
    MOST_OPERATORS = 8,
    MOST_SCHEDULES = 6,
    MOST_EXAMPLES = 3
};

PRINTF_LIKE(3, 4) static void print_line(const view *v, const char *label, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_printf_v(v->arena, format, arguments);
    va_end(arguments);
    buffer_printf(v->out, "%-*s%s\n", LABEL_WIDTH, label, text);
}

static const char *metadata_of(const weir_inspected_model *m, const char *key)
{
    for (size_t i = 0; i < m->metadata.count; i++)
        if (is_word(m->metadata.items[i].name, key))
            return m->metadata.items[i].value;
    return NULL;
}

static void print_identity(const view *v)
{
    const weir_inspected_model *m = v->m;
    const char *producer = is_word(m->format, "onnx") ? metadata_of(m, "producer") : NULL;
    const char *kind = is_word(m->format, "onnx")    ? "ONNX"
                       : is_word(m->format, "mxnet") ? "MXNet"
                       : is_word(m->format, "ir")    ? "Weir IR"
                                                     : "compiled for ";
    const char *detail = is_word(m->format, "weir") ? metadata_of(m, "targets")
                         : producer && *producer    ? arena_printf(v->arena, " from %s", producer)
                                                    : "";
    print_line(v, "model", "%s%s%s%s", quote_bare(v->arena, m->path ? m->path : ""),
               m->path ? ": " : "", kind, quote_bare(v->arena, detail));
}

static void print_ports(const view *v, const char *label, weir_inspected_pairs ports)
{
    size_t listed = ports.count > MOST_PORTS ? MOST_PORTS - 1 : ports.count;
    for (size_t i = 0; i < listed; i++)
        print_line(v, i ? "" : label, "%s: %s", quote_bare(v->arena, ports.items[i].name),
                   quote_bare(v->arena, ports.items[i].value));
    if (listed < ports.count)
        print_line(v, "", "and %zu more", ports.count - listed);
}

static void print_fates(const view *v)
{
    static const struct {
        const char *fate, *words;
    } fates[] = {{"computed", "computed"},  {"merged", "merged"},   {"inlined", "inlined"},
                 {"constant", "constant"},  {"size", "only sizes"}, {"removed", "removed"},
                 {"unused", "unused"},      {"blocked", "blocked"}, {"imported", "imported"},
                 {"unknown", "not checked"}};
    const weir_inspected_graph *source = v->m->source;
    buffer text = {.arena = v->arena};
    for (size_t k = 0; k < COUNT_OF(fates); k++) {
        size_t count = 0;
        for (size_t i = 0; i < source->node_count; i++)
            count += is_word(source->nodes[i]->fate, fates[k].fate);
        if (count)
            buffer_printf(&text, "%s%zu %s", text.size ? ", " : ": ", count, fates[k].words);
    }
    print_line(v, "nodes", "%zu%s", source->node_count, buffer_text(&text));
}

static void print_work(const view *v)
{
    const weir_inspected_model *m = v->m;
    arena *a = v->arena;
    if (m->size_count)
        print_line(v, "assuming", "%s", sizes_text(a, m));
    if (m->size_error)
        print_line(v, "warning",
                   "a run would refuse these sizes, so choose others with --assume:\n%*s%s",
                   LABEL_WIDTH, "", message_text(a, m->size_error, LABEL_WIDTH));
    print_line(v, "work", "%s%s%s", count_text(a, m->flops, "FLOP"),
               m->multiply_adds
                   ? arena_printf(a, ", with %s multiply-adds", count_text(a, m->multiply_adds, ""))
                   : "",
               m->is_estimate ? "; data decides the true figures" : "");
    if (m->flops_formula && !m->is_estimate)
        print_line(v, "", "%s", quote_bare(a, m->flops_formula));
    print_line(v, "memory", "%s of weights, %s a run, %s of scratch a thread",
               bytes_text(a, m->weight_bytes), bytes_text(a, m->arena_bytes),
               bytes_text(a, m->scratch_bytes));
    print_line(v, "kernels", "%zu for %s, in %s; parallelism %s", m->kernel_count,
               quote_bare(a, m->target), counted(a, m->step_count, "step"),
               decimal_text(a, m->parallelism, 2));
}

/* ---- Tables ------------------------------------------------------------------------------- */

static void add_operator(const view *v, table *t, const char *name,
                         const weir_inspected_operator *row)
{
    arena *a = v->arena;
    TABLE_ROW(t, name, arena_printf(a, "%" PRId64, row->count), count_or_blank(a, row->parameters),
              count_or_blank(a, row->flops),
              share_text(a, (double)row->flops, (double)v->m->flops));
}

static void print_operators(const view *v)
{
    const weir_inspected_model *m = v->m;
    table t = {v->arena, .sides = "lrrrr"};
    TABLE_ROW(&t, "operator", is_word(m->format, "weir") ? "steps" : "nodes", "parameters", "FLOP",
              "share");
    size_t listed = m->operator_count > MOST_OPERATORS ? MOST_OPERATORS - 1 : m->operator_count;
    weir_inspected_operator rest = {0};
    for (size_t i = 0; i < m->operator_count; i++) {
        const weir_inspected_operator *row = m->operators[i];
        if (i < listed) {
            add_operator(v, &t, op_text(v->arena, row->domain, row->op), row);
        } else {
            rest.count += row->count;
            rest.parameters = saturating_add(rest.parameters, row->parameters);
            rest.flops = saturating_add(rest.flops, row->flops);
        }
    }
    if (rest.count)
        add_operator(v, &t, arena_printf(v->arena, "%zu others", m->operator_count - listed),
                     &rest);
    buffer_printf(v->out, "\n");
    table_print(v->out, &t);
}

static void print_schedules(const view *v)
{
    arena *a = v->arena;
    schedule_totals totals = total_by_schedule(a, v->m);
    double all = 0;
    for (size_t i = 0; i < totals.count; i++)
        all += totals.items[i].cost;
    if (totals.count > MOST_SCHEDULES) {
        schedule_total *rest = &totals.items[MOST_SCHEDULES - 1];
        rest->schedule = arena_printf(a, "%zu others", totals.count + 1 - MOST_SCHEDULES);
        while (totals.count > MOST_SCHEDULES)
            schedule_total_add(rest, &totals.items[--totals.count]);
    }
    table t = {a, .sides = "lrrrrr"};
    TABLE_ROW(&t, "schedule", "kernels", "steps", "FLOP", "traffic", "share");
    for (size_t i = 0; i < totals.count; i++) {
        const schedule_total *row = &totals.items[i];
        TABLE_ROW(&t, quote_bare(a, row->schedule), count_or_blank(a, row->kernels),
                  count_text(a, row->steps, ""), count_or_blank(a, row->flops),
                  row->bytes ? bytes_text(a, row->bytes) : "", share_text(a, row->cost, all));
    }
    buffer_printf(v->out, "\n");
    table_print(v->out, &t);
}

/* ---- Blockers ----------------------------------------------------------------------------- */

typedef struct like_blockers {
    const char *heading;
    weir_ids nodes;
} like_blockers;

static void print_blockers(const view *v)
{
    const weir_inspected_model *m = v->m;
    arena *a = v->arena;
    VEC(like_blockers *) groups = {0};
    map by_heading = {0};
    for (size_t i = 0; i < m->blocker_count; i++) {
        int32_t id = m->blockers[i]->node;
        const weir_inspected_node *node = id == WEIR_NO_ID ? NULL : m->source->nodes[id];
        const char *heading =
            arena_printf(a, "%s%s%s", node ? op_text(a, node->domain, node->op) : "",
                         node ? ": " : "", message_text(a, m->blockers[i]->message, 2));
        like_blockers *group = find_named(&by_heading, heading);
        if (!group) {
            group = ARENA_COPY(a, like_blockers, &(like_blockers){.heading = heading}, 1);
            map_put(a, &by_heading, heading, strlen(heading), group);
            VEC_PUSH(a, &groups, group);
        }
        if (node)
            ids_push(a, &group->nodes, id);
    }
    buffer_printf(v->out, "\nThe model cannot be compiled:\n");
    for (size_t i = 0; i < groups.count; i++) {
        weir_ids nodes = groups.items[i]->nodes;
        buffer_printf(v->out, "  %s", groups.items[i]->heading);
        for (size_t k = 0; k < nodes.count && k < MOST_EXAMPLES; k++)
            buffer_printf(v->out, "%s%s",
                          k                 ? ", "
                          : nodes.count > 1 ? "\n    in nodes "
                                            : "\n    in node ",
                          quote_name(a, m->source->nodes[nodes.items[k]]->name));
        if (nodes.count > MOST_EXAMPLES)
            buffer_printf(v->out, " and %zu more", nodes.count - MOST_EXAMPLES);
        buffer_printf(v->out, "\n");
    }
}

void print_summary(const view *v)
{
    const weir_inspected_model *m = v->m;
    print_identity(v);
    print_ports(v, "inputs", m->inputs);
    print_ports(v, "outputs", m->outputs);
    if (!is_word(m->format, "weir"))
        print_fates(v);
    if (m->parameters)
        print_line(v, "parameters", "%s, in %s", count_text(v->arena, m->parameters, ""),
                   bytes_text(v->arena, m->parameter_bytes));
    if (!m->blocker_count)
        print_work(v);
    if (m->operator_count)
        print_operators(v);
    if (m->step_count)
        print_schedules(v);
    if (m->blocker_count)
        print_blockers(v);
}
