/* Counts a model's arithmetic and parameters. The counts are of the graph as imported, so they do
 * not depend on the target, or on what the passes save. */
#include "passes/estimate.h"
#include "tools/inspect/inspection.h"

#include <stdlib.h>

enum { LONGEST_FORMULA = 100 };

typedef struct counter {
    weir_inspection *in;
    arena *arena;
    ir_graph g; /* with a pool of its own */
    map values; /* int64_t by symbol */
    map seen;   /* known_size by expression */
    bool met_data;
} counter;

static counter start_counting(weir_inspection *in, arena *a, const ir_graph *g)
{
    counter c = {in, a, .g = *g};
    c.g.exprs = expr_pool_new(a, g->exprs);
    return c;
}

/* A size that data decides is taken to be 1, or as near as its bounds allow. */
static void give_value(void *context, const expr *symbol)
{
    counter *c = context;
    bool is_of_input = !ir_symbol_definition(&c->g, symbol);
    const int64_t *value = is_of_input ? find_named(&c->in->sizes_by_name, symbol->name) : NULL;
    c->met_data |= !value;
    if (!value && !map_get_pointer(&c->values, symbol))
        value =
            ARENA_COPY(c->arena, int64_t, &(int64_t){clamp_i64(1, symbol->low, symbol->high)}, 1);
    if (value)
        map_put_pointer(c->arena, &c->values, symbol, value);
}

typedef struct known_size {
    int64_t value;
    bool depends_on_data;
} known_size;

static known_size value_of(counter *c, const expr *e)
{
    if (expr_is_constant(e))
        return (known_size){max_i64(e->value, 0), false};
    known_size *known = map_get_pointer(&c->seen, e);
    if (!known) {
        known = ARENA_NEW(c->arena, known_size);
        c->met_data = false;
        expr_visit_symbols(c->arena, e, give_value, c);
        known->depends_on_data = c->met_data;
        known->value =
            expr_evaluate(e, &c->values, &known->value) ? max_i64(known->value, 0) : INT64_MAX;
        map_put_pointer(c->arena, &c->seen, e, known);
    }
    return *known;
}

/* ---- One node ----------------------------------------------------------------------------- */

/* A count, as the sizes whose product it is: multiplying them out could overflow a formula. */
typedef struct factors {
    const expr *items[2 * WEIR_MAX_RANK + IR_MAX_REGION_DEPTH];
    int count;
} factors;

static void add_factors(factors *f, const expr *const *sizes, int count)
{
    for (int i = 0; i < count; i++)
        f->items[f->count++] = sizes[i];
}

/* With a stride of 1, only its source tells it from a convolution that has much padding. */
static bool is_transposed(const counter *c, const ir_node *conv, int axis)
{
    int32_t source = source_of(c->in, conv->origin);
    const char *op = source == WEIR_NO_ID ? NULL : c->in->source.nodes[source].op;
    return conv->product.axes[axis].input_dilation > 1 || is_word(op, "ConvTranspose") ||
           is_word(op, "Deconvolution");
}

/* A convolution has each tap once for each output, and a transposed one once for each input. */
static void add_product_factors(counter *c, const ir_node *node, factors *f)
{
    const expr *terms = terms_per_result(&c->g, node);
    add_factors(f, &terms, 1);
    for (int axis = 0; axis < node->rank; axis++) {
        bool is_spread = node->op == IR_CONV && axis > 0 && axis < node->rank - 1 &&
                         is_transposed(c, node, axis - 1);
        add_factors(f, (is_spread ? node->inputs[0] : node)->dims + axis, 1);
    }
}

static bool is_arithmetic(const ir_node *node)
{
    return !node->constant && estimate_instructions(node) && node->op != IR_GATHER &&
           node->op != IR_COPY && ir_op_family(node->op) != IR_STRUCTURE;
}

/* By id. What follows from the sizes alone, such as the divisor of a mean, is not the model's work.
 */
static const bool *find_counted(arena *a, const ir_graph *g)
{
    const bool *live = ir_find_live(a, g);
    bool *is_size = ARENA_ARRAY(a, bool, g->nodes.count);
    bool *counted = ARENA_ARRAY(a, bool, g->nodes.count);
    for (size_t id = 0; id < g->nodes.count; id++) {
        const ir_node *node = g->nodes.items[id];
        is_size[id] = node->op == IR_DIMS || (node->rank == 0 && node->input_count > 0 &&
                                              ir_op_family(node->op) != IR_STRUCTURE);
        for (int i = 0; i < node->input_count; i++)
            is_size[id] &= node->inputs[i]->constant || is_size[node->inputs[i]->id];
        counted[id] = live[id] && !is_size[id] && is_arithmetic(node);
    }
    return counted;
}

/* Each branch counts, and so does one turn of a loop whose length data decides. */
static factors operations_of(counter *c, const ir_node *node)
{
    factors f = {.count = 0};
    if (ir_op_family(node->op) == IR_ANCHOR) {
        add_product_factors(c, node, &f);
    } else {
        const ir_node *counted = node->op == IR_SCATTER ? node->inputs[2]
                                 : node->op == IR_REDUCE || node->op == IR_ARGREDUCE
                                     ? node->inputs[0]
                                     : node;
        add_factors(&f, counted->dims, counted->rank);
    }
    for (const ir_region *region = node->region; region; region = region->parent) {
        const ir_node *loop = region->owner ? ir_producer(region->owner, IR_LOOP) : NULL;
        if (loop && !loop->control.conditional &&
            !value_of(c, loop->control.trip_count).depends_on_data)
            add_factors(&f, &loop->control.trip_count, 1);
    }
    return f;
}

static node_work work_of(counter *c, const ir_node *node)
{
    factors f = operations_of(c, node);
    int64_t count = 1;
    for (int i = 0; i < f.count; i++)
        count = saturating_mul(count, value_of(c, f.items[i]).value);
    return ir_op_family(node->op) == IR_ANCHOR ? (node_work){count, saturating_mul(count, 2)}
                                               : (node_work){0, count};
}

const node_work *count_work(weir_inspection *in, arena *a, const ir_graph *g)
{
    counter c = start_counting(in, a, g);
    const bool *counted = find_counted(a, g);
    node_work *work = ARENA_ARRAY(a, node_work, g->nodes.count);
    for (size_t id = 0; id < g->nodes.count; id++)
        if (counted[id])
            work[id] = work_of(&c, g->nodes.items[id]);
    return work;
}

/* ---- The source --------------------------------------------------------------------------- */

static const char *find_formula(weir_inspection *in, arena *scratch)
{
    const ir_graph *g = in->imported;
    counter c = start_counting(in, scratch, g);
    expr_pool *p = c.g.exprs;
    const bool *counted = find_counted(scratch, g);
    const expr *total = expr_constant(p, 0);
    for (size_t id = 0; id < g->nodes.count; id++) {
        const ir_node *node = g->nodes.items[id];
        if (!counted[id])
            continue;
        factors f = operations_of(&c, node);
        int each = ir_op_family(node->op) == IR_ANCHOR ? 2 : 1;
        total = expr_add(p, total, expr_scale(p, expr_product(p, f.items, f.count), each));
        if (expr_take_overflow(p) || total->tree_size > 2 * LONGEST_FORMULA)
            return NULL;
    }
    map fixed = {0};
    for (size_t i = 0; i < g->inputs.count; i++) {
        for (int axis = 0; axis < g->inputs.items[i]->rank; axis++) {
            const expr *symbol = g->inputs.items[i]->dims[axis];
            const expr *size = map_get_pointer(&in->fixed_sizes, symbol);
            if (size)
                map_put_pointer(scratch, &fixed, symbol, expr_constant(p, size->value));
        }
    }
    total = expr_substitute(p, total, &fixed);
    buffer text = {.arena = in->arena};
    expr_print(&text, total);
    bool is_useful = !expr_take_overflow(p) && !expr_is_constant(total) &&
                     !value_of(&c, total).depends_on_data && text.size <= LONGEST_FORMULA;
    return is_useful ? text.bytes : NULL;
}

void count_source_work(weir_inspection *in)
{
    arena *scratch = arena_new(in->arena);
    const ir_graph *g = in->imported;
    const node_work *work = count_work(in, scratch, g);
    for (size_t id = 0; id < g->nodes.count; id++) {
        int32_t source = work[id].flops ? source_of(in, g->nodes.items[id]->origin) : WEIR_NO_ID;
        if (source == WEIR_NO_ID)
            continue;
        weir_inspected_node *node = &in->source.nodes[source];
        node->multiply_adds = saturating_add(node->multiply_adds, work[id].multiply_adds);
        node->flops = saturating_add(node->flops, work[id].flops);
    }
    in->model.flops_formula = find_formula(in, scratch);
    arena_free(scratch);
}

/* ---- Totals ------------------------------------------------------------------------------- */

static int compare_counts(int64_t a, int64_t b)
{
    return (a < b) - (a > b);
}

static int most_work_first(const void *first, const void *second)
{
    const weir_inspected_operator *a = *(const weir_inspected_operator *const *)first;
    const weir_inspected_operator *b = *(const weir_inspected_operator *const *)second;
    const int orders[] = {compare_counts(a->flops, b->flops),
                          compare_counts(a->parameters, b->parameters),
                          compare_counts(a->count, b->count), strcmp(a->op, b->op)};
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i];
    return strcmp(a->domain, b->domain);
}

static void list_operators(weir_inspection *in)
{
    arena *a = in->arena;
    VEC(const weir_inspected_operator *) operators = {0};
    map by_name = {0};
    buffer key = {.arena = a};
    for (size_t i = 0; i < in->source.public.node_count; i++) {
        const weir_inspected_node *node = &in->source.nodes[i];
        key.size = 0;
        buffer_printf(&key, "%s%c%s", node->domain, 0, node->op);
        weir_inspected_operator *row = map_get(&by_name, key.bytes, key.size);
        if (!row) {
            row = ARENA_NEW(a, weir_inspected_operator);
            *row = (weir_inspected_operator){.op = node->op, .domain = node->domain};
            map_put(a, &by_name, key.bytes, key.size, row);
            VEC_PUSH(a, &operators, row);
        }
        row->count++;
        row->parameters = saturating_add(row->parameters, node->parameters);
        row->multiply_adds = saturating_add(row->multiply_adds, node->multiply_adds);
        row->flops = saturating_add(row->flops, node->flops);
    }
    if (operators.count)
        qsort((void *)operators.items, operators.count, sizeof(void *), most_work_first);
    in->model.operators = operators.items;
    in->model.operator_count = operators.count;
}

void sum_up(weir_inspection *in)
{
    weir_inspected_model *m = &in->model;
    list_operators(in);
    for (size_t i = 0; i < m->operator_count; i++) {
        m->parameters = saturating_add(m->parameters, m->operators[i]->parameters);
        m->multiply_adds = saturating_add(m->multiply_adds, m->operators[i]->multiply_adds);
        m->flops = saturating_add(m->flops, m->operators[i]->flops);
    }
    for (size_t i = 0; i < m->source->value_count; i++)
        if (in->source.values[i].parameters && in->source.values[i].readers.count)
            m->parameter_bytes =
                saturating_add(m->parameter_bytes, in->record.values.items[i]->parameter_bytes);
}
