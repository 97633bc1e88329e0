/* Lists the differences between two inspections, giving causes rather than all their effects. */
#include "ir/eval.h"
#include "ir/eval/cost.h"
#include "ir/text/literal.h"
#include "runtime/base/hash.h"
#include "tools/inspect/diff/diff.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

static bool are_same(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static void note_texts(comparison *c, const char *section, const char *name, const char *a,
                       const char *b)
{
    if (!are_same(a, b))
        VEC_PUSH(c->arena, &c->differences,
                 (difference){section, name, UNIT_TEXT, .texts = {a, b}});
}

static void note_counts(comparison *c, const char *section, const char *name, difference_unit unit,
                        int64_t a, int64_t b)
{
    if (a != b)
        VEC_PUSH(c->arena, &c->differences, (difference){section, name, unit, .counts = {a, b}});
}

static bool is_compiled(const comparison *c, int side)
{
    return is_word(c->sides[side]->model.format, "weir");
}

/* ---- Things that are known by name -------------------------------------------------------- */

typedef struct named_row {
    const char *name;
    const char *texts[2];
    int64_t counts[2];
} named_row;

typedef struct named_rows {
    VEC(named_row *) rows;
    map by_name;
} named_rows;

static named_row *row_named(const comparison *c, named_rows *list, const char *name)
{
    named_row *row = find_named(&list->by_name, name);
    if (!row) {
        row = ARENA_COPY(c->arena, named_row, &(named_row){.name = name}, 1);
        map_put(c->arena, &list->by_name, name, strlen(name), row);
        VEC_PUSH(c->arena, &list->rows, row);
    }
    return row;
}

/* A name that repeats on one side is numbered. */
static void add_text(const comparison *c, named_rows *list, int side, const char *name,
                     const char *text)
{
    named_row *row = row_named(c, list, name);
    if (row->texts[side])
        row = row_named(c, list,
                        arena_printf(c->arena, "%s (%" PRId64 ")", name, ++row->counts[side] + 1));
    row->texts[side] = text;
}

static void note_rows(comparison *c, const char *section, const named_rows *list,
                      difference_unit unit)
{
    for (size_t i = 0; i < list->rows.count; i++) {
        const named_row *row = list->rows.items[i];
        if (unit == UNIT_TEXT)
            note_texts(c, section, row->name, row->texts[0], row->texts[1]);
        else
            note_counts(c, section, row->name, unit, row->counts[0], row->counts[1]);
    }
}

static named_rows pair_texts(const comparison *c, weir_inspected_pairs a, weir_inspected_pairs b)
{
    named_rows list = {0};
    for (size_t i = 0; i < a.count + b.count; i++) {
        weir_inspected_pair entry = i < a.count ? a.items[i] : b.items[i - a.count];
        add_text(c, &list, i >= a.count, entry.name, entry.value);
    }
    return list;
}

/* ---- The whole ---------------------------------------------------------------------------- */

static const char *hash_text(const comparison *c, int side, const void *bytes,
                             format_table_id table)
{
    return arena_printf(c->arena, "#%016" PRIx64, hash_block(bytes, c->sides[side]->e.rows[table]));
}

static void compare_models(comparison *c)
{
    const weir_inspected_model *a = &c->sides[0]->model, *b = &c->sides[1]->model;
    note_texts(c, "model", "format", a->format, b->format);
    note_texts(c, "model", "target", a->target, b->target);
    if (is_compiled(c, 0) && is_compiled(c, 1)) {
        const executable *e[] = {&c->sides[0]->e, &c->sides[1]->e};
        note_texts(c, "model", "code", hash_text(c, 0, e[0]->code, FORMAT_CODE),
                   hash_text(c, 1, e[1]->code, FORMAT_CODE));
        note_texts(c, "model", "weights", hash_text(c, 0, e[0]->constants, FORMAT_CONSTANTS),
                   hash_text(c, 1, e[1]->constants, FORMAT_CONSTANTS));
    }
    named_rows inputs = pair_texts(c, a->inputs, b->inputs);
    named_rows outputs = pair_texts(c, a->outputs, b->outputs);
    note_rows(c, "input", &inputs, UNIT_TEXT);
    note_rows(c, "output", &outputs, UNIT_TEXT);

    note_counts(c, "total", "blockers", UNIT_COUNT, (int64_t)a->blocker_count,
                (int64_t)b->blocker_count);
    bool are_alike = is_compiled(c, 0) == is_compiled(c, 1);
    if (are_alike)
        note_counts(c, "total", "parameters", UNIT_COUNT, a->parameters, b->parameters);
    if (a->blocker_count || b->blocker_count)
        return;
    if (are_alike)
        note_counts(c, "total", "flops", UNIT_COUNT, a->flops, b->flops);
    note_counts(c, "total", "weight_bytes", UNIT_BYTES, a->weight_bytes, b->weight_bytes);
    note_counts(c, "total", "arena_bytes", UNIT_BYTES, a->arena_bytes, b->arena_bytes);
    note_counts(c, "total", "steps", UNIT_COUNT, (int64_t)a->step_count, (int64_t)b->step_count);
    note_counts(c, "total", "kernels", UNIT_COUNT, (int64_t)a->kernel_count,
                (int64_t)b->kernel_count);
}

static const char *full_op(const comparison *c, const char *domain, const char *op)
{
    return *domain ? arena_printf(c->arena, "%s.%s", domain, op) : op;
}

static void compare_operators(comparison *c)
{
    named_rows list = {0};
    for (int side = 0; side < 2; side++) {
        const weir_inspected_model *m = &c->sides[side]->model;
        for (size_t i = 0; i < m->operator_count; i++)
            row_named(c, &list, full_op(c, m->operators[i]->domain, m->operators[i]->op))
                ->counts[side] += m->operators[i]->count;
    }
    note_rows(c, "operator", &list, UNIT_COUNT);
}

/* ---- Nodes -------------------------------------------------------------------------------- */

typedef struct node_pair {
    const weir_inspected_node *nodes[2];
} node_pair;

static const weir_inspected_value *value_at(const comparison *c, int side, weir_ids ids,
                                            size_t index)
{
    return index < ids.count && ids.items[index] != WEIR_NO_ID
               ? &c->sides[side]->source.values[ids.items[index]]
               : NULL;
}

static bool is_weight(const weir_inspected_value *value)
{
    return value && is_word(value->role, "constant");
}

/* The values in a primitive's statement are numbered in order, so any edit changes all after it. */
static const char *without_numbering(const comparison *c, const char *statement)
{
    if (!statement)
        return NULL;
    char *text = ARENA_ARRAY(c->arena, char, strlen(statement) + 1), *end = text;
    for (bool is_number = false; *statement; statement++) {
        is_number = is_number && isdigit((unsigned char)*statement);
        if (!is_number)
            *end++ = *statement;
        is_number |= *statement == '%' || *statement == '$';
    }
    return text;
}

/* A statement also spells out which of its operands are inputs, which is_rewired looks at. */
static bool have_like_operands(const comparison *c, node_pair p)
{
    for (size_t i = 0; i < p.nodes[0]->inputs.count; i++) {
        const weir_inspected_value *a = value_at(c, 0, p.nodes[0]->inputs, i);
        const weir_inspected_value *b = value_at(c, 1, p.nodes[1]->inputs, i);
        if (a && b && !are_same(without_numbering(c, a->name), without_numbering(c, b->name)))
            return false;
    }
    return true;
}

static void compare_attributes(comparison *c, node_pair p)
{
    named_rows list = pair_texts(c, p.nodes[0]->attributes, p.nodes[1]->attributes);
    bool are_primitives = is_word(c->sides[0]->model.format, "ir");
    if (are_primitives && !have_like_operands(c, p))
        return;
    for (size_t i = 0; i < list.rows.count; i++) {
        const named_row *row = list.rows.items[i];
        if (!are_primitives ||
            !are_same(without_numbering(c, row->texts[0]), without_numbering(c, row->texts[1])))
            note_texts(c, "node", arena_printf(c->arena, "%s: %s", p.nodes[0]->name, row->name),
                       row->texts[0], row->texts[1]);
    }
}

static size_t output_place(const comparison *c, int side, const weir_inspected_value *value)
{
    weir_ids outputs = c->sides[side]->source.nodes[value->producer].outputs;
    return outputs.count ? (size_t)(value->id - outputs.items[0]) : 0;
}

/* A node that only one side has is listed as such, which explains its readers too. */
static bool is_rewired(const comparison *c, const weir_inspected_value *a,
                       const weir_inspected_value *b)
{
    if (!a || !b || (is_weight(a) && is_weight(b)))
        return !a != !b;
    for (int side = 0; side < 2; side++) {
        const weir_inspected_value *value = side ? b : a;
        if (!is_weight(value) && value->producer != WEIR_NO_ID &&
            c->partners[side][value->producer] == WEIR_NO_ID)
            return false;
    }
    if (!is_word(a->role, b->role))
        return true;
    if (a->producer == WEIR_NO_ID || b->producer == WEIR_NO_ID)
        return !is_word(a->name, b->name);
    return c->partners[0][a->producer] != b->producer ||
           (is_word(a->role, "computed") && output_place(c, 0, a) != output_place(c, 1, b));
}

static void compare_node(comparison *c, node_pair p)
{
    const weir_inspected_node *a = p.nodes[0], *b = p.nodes[1];
    note_texts(c, "node", a->name, full_op(c, a->domain, a->op), full_op(c, b->domain, b->op));
    compare_attributes(c, p);
    for (size_t i = 0; i < a->inputs.count || i < b->inputs.count; i++) {
        const weir_inspected_value *x = value_at(c, 0, a->inputs, i),
                                   *y = value_at(c, 1, b->inputs, i);
        if (is_rewired(c, x, y))
            VEC_PUSH(c->arena, &c->differences,
                     (difference){"node", arena_printf(c->arena, "%s: input %zu", a->name, i),
                                  UNIT_TEXT, .texts = {x ? x->name : NULL, y ? y->name : NULL}});
    }
}

static node_pair pair_of(const comparison *c, size_t first)
{
    int32_t partner = c->partners[0][first];
    return (node_pair){{&c->sides[0]->source.nodes[first],
                        partner == WEIR_NO_ID ? NULL : &c->sides[1]->source.nodes[partner]}};
}

static void compare_nodes(comparison *c)
{
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < c->sides[side]->source.public.node_count; i++) {
            const weir_inspected_node *node = &c->sides[side]->source.nodes[i];
            const char *op = full_op(c, node->domain, node->op);
            if (c->partners[side][i] == WEIR_NO_ID && !holds_weight(c->sides[side], node))
                note_texts(c, "node", node->name, side ? NULL : op, side ? op : NULL);
            else if (!side && c->partners[0][i] != WEIR_NO_ID)
                compare_node(c, pair_of(c, i));
        }
    }
}

/* ---- Weights ------------------------------------------------------------------------------ */

static weir_status find_elements(arena *a, const ir_node *tensor, const char **out_elements)
{
    if (tensor->op == IR_CONST) {
        *out_elements = tensor->data;
        return NULL;
    }
    char *elements = arena_alloc(a, (size_t)constant_bytes(tensor), 1);
    *out_elements = elements;
    return ir_evaluate_constant(a, tensor, elements);
}

static const char *element_text(const comparison *c, weir_dtype dtype, const char *element,
                                size_t index)
{
    buffer text = {.arena = c->arena};
    if (!write_element(&text, dtype, element))
        buffer_printf(&text, "nan");
    buffer_printf(&text, " at %zu", index);
    return text.bytes;
}

/* Shows the element that differs most. */
static void compare_elements(comparison *c, const char *name, const ir_node *like,
                             const char *const elements[2])
{
    size_t size = dtype_size(like->dtype), count = (size_t)constant_bytes(like) / size;
    if (!count || memcmp(elements[0], elements[1], count * size) == 0)
        return;
    size_t changed = 0, worst = 0;
    double widest = -1;
    for (size_t i = 0; i < count; i++) {
        const char *a = elements[0] + i * size, *b = elements[1] + i * size;
        if (memcmp(a, b, size) == 0)
            continue;
        changed++;
        double gap = fabs(dtype_load_double(like->dtype, a) - dtype_load_double(like->dtype, b));
        gap = isnan(gap) ? INFINITY : gap;
        worst = gap > widest ? i : worst;
        widest = fmax(gap, widest);
    }
    VEC_PUSH(
        c->arena, &c->differences,
        (difference){"weight", arena_printf(c->arena, "%s: %zu of %zu", name, changed, count),
                     UNIT_TEXT,
                     .texts = {element_text(c, like->dtype, elements[0] + worst * size, worst),
                               element_text(c, like->dtype, elements[1] + worst * size, worst)}});
}

static weir_status compare_weight(comparison *c, const weir_inspected_value *a,
                                  const weir_inspected_value *b)
{
    note_texts(c, "weight", a->name, a->type, b->type);
    const ir_node *x = c->sides[0]->record.values.items[a->id]->tensor;
    const ir_node *y = c->sides[1]->record.values.items[b->id]->tensor;
    if (!are_same(a->type, b->type) || !x || !y || !x->constant || !y->constant)
        return NULL;
    arena *scratch = arena_new(c->arena);
    const char *elements[2];
    TRY(find_elements(scratch, x, &elements[0]));
    TRY(find_elements(scratch, y, &elements[1]));
    compare_elements(c, a->name, x, elements);
    arena_free(scratch);
    return NULL;
}

static weir_status compare_weights(comparison *c)
{
    map compared = {0};
    for (size_t id = 0; id < c->sides[0]->source.public.node_count; id++) {
        node_pair p = pair_of(c, id);
        for (size_t i = 0; p.nodes[1] && i < p.nodes[0]->inputs.count + p.nodes[0]->yields.count;
             i++) {
            bool is_input = i < p.nodes[0]->inputs.count;
            const weir_inspected_value *values[2];
            for (int side = 0; side < 2; side++)
                values[side] = is_input ? value_at(c, side, p.nodes[side]->inputs, i)
                                        : value_at(c, side, p.nodes[side]->yields,
                                                   i - p.nodes[0]->inputs.count);
            if (!is_weight(values[0]) || !is_weight(values[1]) ||
                map_get(&compared, (const void *)values, sizeof values))
                continue;
            map_put(c->arena, &compared, (const void *)values, sizeof values, c);
            TRY(compare_weight(c, values[0], values[1]));
        }
    }
    return NULL;
}

/* ---- Plans -------------------------------------------------------------------------------- */

static void compare_plans(comparison *c)
{
    named_rows schedules = {0}, steps = {0};
    bool has_ops = !is_compiled(c, 0) && !is_compiled(c, 1);
    for (int side = 0; side < 2; side++) {
        const weir_inspected_model *m = &c->sides[side]->model;
        for (size_t i = 0; i < m->step_count; i++) {
            const weir_inspected_step *step = m->steps[i];
            const char *schedule =
                step->kernel == WEIR_NO_ID ? step->kind : m->kernels[step->kernel]->schedule;
            row_named(c, &schedules, schedule)->counts[side]++;
            int32_t partner =
                side && step->node != WEIR_NO_ID ? c->partners[1][step->node] : WEIR_NO_ID;
            const char *name =
                partner == WEIR_NO_ID ? step->name : c->sides[0]->source.nodes[partner].name;
            if (is_compiled(c, 0) != is_compiled(c, 1))
                name = name_in_origin(c->arena, c->sides[side]->e.strings +
                                                    c->sides[side]->e.steps[i].origin);
            add_text(c, &steps, side, name,
                     has_ops && step->ops ? arena_printf(c->arena, "%s: %s", schedule, step->ops)
                                          : schedule);
        }
    }
    note_rows(c, "schedule", &schedules, UNIT_COUNT);
    note_rows(c, "step", &steps, UNIT_TEXT);
}

weir_status compare(comparison *c)
{
    for (int side = 0; side < 2; side++) {
        size_t count = c->sides[side]->source.public.node_count;
        c->partners[side] = ARENA_ARRAY(c->arena, int32_t, count);
        for (size_t i = 0; i < count; i++)
            c->partners[side][i] = WEIR_NO_ID;
    }
    compare_models(c);
    if (!is_compiled(c, 0) && is_word(c->sides[0]->model.format, c->sides[1]->model.format)) {
        match_nodes(c);
        compare_operators(c);
        compare_nodes(c);
        TRY(compare_weights(c));
    }
    if (!c->sides[0]->model.blocker_count && !c->sides[1]->model.blocker_count)
        compare_plans(c);
    return NULL;
}
