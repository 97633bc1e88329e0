/* Prints the JSON document of docs/inspect-json.md, from tables of the public structures' members.
 */
#include "tools/inspect/print/print.h"

#include <inttypes.h>

enum { SCHEMA_VERSION = 1 };

typedef enum { END, TEXT, ID, COUNT, REAL, FLAG, IDS, TEXTS, REFUSALS } member_kind;

typedef struct member {
    const char *name;
    member_kind kind;
    size_t offset;
} member;

#define MEMBER(type, name, kind) {#name, kind, offsetof(weir_inspected_##type, name)}

static const member model_members[] = {MEMBER(model, path, TEXT),
                                       MEMBER(model, format, TEXT),
                                       MEMBER(model, target, TEXT),
                                       MEMBER(model, metadata, TEXTS),
                                       MEMBER(model, inputs, TEXTS),
                                       MEMBER(model, outputs, TEXTS),
                                       MEMBER(model, size_error, TEXT),
                                       MEMBER(model, parameters, COUNT),
                                       MEMBER(model, parameter_bytes, COUNT),
                                       MEMBER(model, multiply_adds, COUNT),
                                       MEMBER(model, flops, COUNT),
                                       MEMBER(model, flops_formula, TEXT),
                                       MEMBER(model, weight_bytes, COUNT),
                                       MEMBER(model, arena_bytes, COUNT),
                                       MEMBER(model, scratch_bytes, COUNT),
                                       MEMBER(model, parallelism, REAL),
                                       MEMBER(model, is_estimate, FLAG),
                                       {0}};

static const member size_members[] = {
    {"name", TEXT, offsetof(weir_dim, name)}, {"size", COUNT, offsetof(weir_dim, size)}, {0}};

static const member pair_members[] = {MEMBER(pair, name, TEXT), MEMBER(pair, value, TEXT), {0}};

static const member operator_members[] = {MEMBER(operator, op, TEXT),
                                          MEMBER(operator, domain, TEXT),
                                          MEMBER(operator, count, COUNT),
                                          MEMBER(operator, parameters, COUNT),
                                          MEMBER(operator, multiply_adds, COUNT),
                                          MEMBER(operator, flops, COUNT),
                                          {0}};

static const member blocker_members[] = {
    MEMBER(blocker, node, ID), MEMBER(blocker, message, TEXT), {0}};

static const member node_members[] = {MEMBER(node, id, ID),
                                      MEMBER(node, name, TEXT),
                                      MEMBER(node, op, TEXT),
                                      MEMBER(node, domain, TEXT),
                                      MEMBER(node, parent, ID),
                                      MEMBER(node, region, TEXT),
                                      MEMBER(node, inputs, IDS),
                                      MEMBER(node, outputs, IDS),
                                      MEMBER(node, yields, IDS),
                                      MEMBER(node, attributes, TEXTS),
                                      MEMBER(node, parameters, COUNT),
                                      MEMBER(node, multiply_adds, COUNT),
                                      MEMBER(node, flops, COUNT),
                                      MEMBER(node, fate, TEXT),
                                      MEMBER(node, stage, TEXT),
                                      MEMBER(node, steps, IDS),
                                      MEMBER(node, source, ID),
                                      {0}};

static const member value_members[] = {MEMBER(value, id, ID),
                                       MEMBER(value, name, TEXT),
                                       MEMBER(value, role, TEXT),
                                       MEMBER(value, type, TEXT),
                                       MEMBER(value, producer, ID),
                                       MEMBER(value, readers, IDS),
                                       MEMBER(value, parameters, COUNT),
                                       MEMBER(value, is_output, FLAG),
                                       {0}};

static const member refusal_members[] = {
    MEMBER(refusal, reason, TEXT), MEMBER(refusal, message, TEXT), MEMBER(refusal, node, ID), {0}};

static const member step_members[] = {MEMBER(step, id, ID),
                                      MEMBER(step, kind, TEXT),
                                      MEMBER(step, name, TEXT),
                                      MEMBER(step, node, ID),
                                      MEMBER(step, nodes, IDS),
                                      MEMBER(step, kernel, ID),
                                      MEMBER(step, group, TEXT),
                                      MEMBER(step, ops, TEXT),
                                      MEMBER(step, type, TEXT),
                                      MEMBER(step, parent, ID),
                                      MEMBER(step, region, TEXT),
                                      MEMBER(step, plan, ID),
                                      MEMBER(step, predecessors, IDS),
                                      MEMBER(step, successors, IDS),
                                      MEMBER(step, reads, IDS),
                                      MEMBER(step, writes, IDS),
                                      MEMBER(step, calls, COUNT),
                                      MEMBER(step, flops, COUNT),
                                      MEMBER(step, bytes, COUNT),
                                      MEMBER(step, tiles, COUNT),
                                      MEMBER(step, is_estimate, FLAG),
                                      MEMBER(step, is_critical, FLAG),
                                      {"refusals", REFUSALS, 0},
                                      {0}};

static const member kernel_members[] = {
    MEMBER(kernel, id, ID), MEMBER(kernel, schedule, TEXT), MEMBER(kernel, steps, IDS), {0}};

static const member buffer_members[] = {MEMBER(buffer, id, ID),        MEMBER(buffer, kind, TEXT),
                                        MEMBER(buffer, name, TEXT),    MEMBER(buffer, type, TEXT),
                                        MEMBER(buffer, bytes, COUNT),  MEMBER(buffer, plan, ID),
                                        MEMBER(buffer, offset, COUNT), MEMBER(buffer, writers, IDS),
                                        MEMBER(buffer, readers, IDS),  {0}};

static void put(const view *v, const char *text)
{
    buffer_append(v->out, text, strlen(text));
}

static void put_text(const view *v, const char *text)
{
    put(v, text ? quote_json(v->arena, text) : "null");
}

/* No id or count is negative, unless there is none. */
static void put_integer(const view *v, int64_t value)
{
    if (value < 0)
        put(v, "null");
    else
        buffer_printf(v->out, "%" PRId64, value);
}

static void put_members(const view *v, const member *members, const void *entry, const char *comma);

static void put_object(const view *v, size_t place, const member *members, const void *entry)
{
    put(v, place ? ", {" : "{");
    put_members(v, members, entry, ", ");
    put(v, "}");
}

static void put_list(const view *v, member_kind kind, const void *field)
{
    const weir_ids *ids = field;
    const weir_inspected_pairs *texts = field;
    const weir_inspected_step *step = field;
    put(v, "[");
    for (size_t i = 0; kind == IDS && i < ids->count; i++) {
        put(v, i ? ", " : "");
        put_integer(v, ids->items[i]);
    }
    for (size_t i = 0; kind == TEXTS && i < texts->count; i++)
        put_object(v, i, pair_members, &texts->items[i]);
    for (size_t i = 0; kind == REFUSALS && i < step->refusal_count; i++)
        put_object(v, i, refusal_members, step->refusals[i]);
    put(v, "]");
}

static void put_members(const view *v, const member *members, const void *entry, const char *comma)
{
    for (const member *m = members; m->kind != END; m++) {
        const void *field = (const char *)entry + m->offset;
        buffer_printf(v->out, "%s\"%s\": ", m == members ? "" : comma, m->name);
        if (m->kind == TEXT)
            put_text(v, *(const char *const *)field);
        else if (m->kind == ID)
            put_integer(v, *(const int32_t *)field);
        else if (m->kind == COUNT)
            put_integer(v, *(const int64_t *)field);
        else if (m->kind == REAL)
            put(v, decimal_text(v->arena, *(const double *)field, 3));
        else if (m->kind == FLAG)
            put(v, *(const bool *)field ? "true" : "false");
        else
            put_list(v, m->kind, field);
    }
}

/* Each entry has a line, so that the document can be searched and compared as text. With `code`,
 * which is by kernel, each has that member too. */
static void put_entries(const view *v, const char *name, const member *members, const void *list,
                        size_t count, shown flags, const char *const *code)
{
    const void *const *entries = (const void *const *)list;
    bool is_first = true;
    buffer_printf(v->out, "\"%s\": [", name);
    for (size_t i = 0; i < count; i++) {
        if (!is_shown(flags, (int32_t)i))
            continue;
        put(v, is_first ? "\n    {" : ",\n    {");
        is_first = false;
        put_members(v, members, entries[i], ", ");
        if (code) {
            put(v, ", \"code\": ");
            put_text(v, code[i]);
        }
        put(v, "}");
    }
    put(v, is_first ? "]" : "\n  ]");
}

static void put_graph(const view *v, const weir_inspected_graph *g, shown_graph flags)
{
    put(v, "{");
    put_entries(v, "nodes", node_members, (const void *)g->nodes, g->node_count, flags.nodes, NULL);
    put(v, ", ");
    put_entries(v, "values", value_members, (const void *)g->values, g->value_count, flags.values,
                NULL);
    put(v, "}");
}

weir_status print_json(const view *v)
{
    const weir_inspected_model *m = v->m;
    const char **code = ARENA_ARRAY(v->arena, const char *, m->kernel_count);
    for (int32_t i = 0; (size_t)i < m->kernel_count && is_code_stage(v->stage); i++)
        if (is_shown(v->kernels, i))
            TRY(code_at_stage(v->in, i, v->stage, &code[i]));
    const struct {
        const char *name;
        const member *members;
        const void *entries;
        size_t count;
        shown flags;
    } lists[] = {
        {"sizes", size_members, LIST_ADDRESSES(v->arena, m->sizes, m->size_count), m->size_count,
         NULL},
        {"operators", operator_members, (const void *)m->operators, m->operator_count, NULL},
        {"blockers", blocker_members, (const void *)m->blockers, m->blocker_count, NULL},
        {"steps", step_members, (const void *)m->steps, m->step_count, v->steps},
        {"kernels", kernel_members, (const void *)m->kernels, m->kernel_count, v->kernels},
        {"buffers", buffer_members, (const void *)m->buffers, m->buffer_count, v->buffers},
    };

    buffer_printf(v->out, "{\n  \"version\": %d,\n  \"stage\": \"%s\",\n  ", SCHEMA_VERSION,
                  v->stage);
    put_members(v, model_members, m, ",\n  ");
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        put(v, ",\n  ");
        put_entries(v, lists[i].name, lists[i].members, lists[i].entries, lists[i].count,
                    lists[i].flags, lists[i].members == kernel_members ? code : NULL);
    }
    put(v, ",\n  \"source\": ");
    put_graph(v, m->source, v->in_source);
    put(v, ",\n  \"graph\": ");
    if (v->graph == &v->in->source)
        put(v, "null");
    else
        put_graph(v, &v->graph->public, v->in_graph);
    put(v, "\n}\n");
    return NULL;
}
