/* Brings operands to the forms that the runtime's built-in functions take, and calls those. */
#include "ir/nn_select.h"

#include "ir/nn.h"
#include "runtime/format.h"
#include "runtime/operators/builtin.h"

#include <math.h>

static void call_builtin(ir_graph *g, const char *name, const ir_node *const *inputs,
                         int input_count, const ir_type *types, int result_count,
                         const ir_node **out_results)
{
    ir_call(g, &(ir_callee){.domain = BUILTIN_DOMAIN, .name = name}, inputs, input_count, types,
            result_count, out_results);
}

/* The first rows of `x`, as many as the run puts in `count`. */
static const ir_node *counted_rows(ir_graph *g, const ir_node *x, const ir_node *count)
{
    if (ir_failed(g))
        return x;
    const expr *rows = ir_bind(g, count, 0, clamp_i64(x->dims[0]->high, 0, FORMAT_MAX_SIZE));
    return nn_slice_axis(g, x, 0, ir_size(g, 0), rows, 1);
}

/* ---- Sorting ------------------------------------------------------------------------------ */

const ir_node *nn_top_k(ir_graph *g, const ir_node *x, int axis, const expr *count, bool greatest)
{
    if (ir_failed(g))
        return x;
    ir_require(g, IR_AT_MOST, ir_size(g, 0), count, "cannot take {b} elements");
    ir_require(g, IR_AT_MOST, count, x->dims[axis], "cannot take {a} of {b} elements");
    int last = x->rank - 1;
    const ir_node *moved = nn_move_axis(g, x, axis, last), *inputs[2], *places;
    inputs[0] = nn_merge_axes(g, moved, 0, last);
    inputs[1] = ir_integer(g, WEIR_BOOL, greatest);
    if (ir_failed(g))
        return x;
    ir_type type = {WEIR_I64, 2, (const expr *[]){inputs[0]->dims[0], count}};
    call_builtin(g, "sort", inputs, 2, &type, 1, &places);
    return nn_move_axis(g, nn_reshape_axes(g, places, 0, 1, moved->dims, last), last, axis);
}

const ir_node *nn_argsort(ir_graph *g, const ir_node *x, int axis, bool descending)
{
    return ir_failed(g) ? x : nn_top_k(g, x, axis, x->dims[axis], descending);
}

nn_distinct nn_unique(ir_graph *g, const ir_node *x, int axis, bool sorted)
{
    const ir_node *inputs[2], *results[4];
    inputs[0] = nn_merge_axes(g, nn_move_axis(g, x, axis, 0), 1, x->rank - 1);
    inputs[1] = ir_integer(g, WEIR_BOOL, sorted);
    ir_type vector = {WEIR_I64, 1, inputs[0]->dims};
    const ir_type types[] = {vector, vector, vector, {.dtype = WEIR_I64}};
    call_builtin(g, "unique", inputs, 2, types, 4, results);
    nn_distinct found = {.groups = results[1]};
    found.firsts = counted_rows(g, results[0], results[3]);
    found.counts = counted_rows(g, results[2], results[3]);
    return found;
}

/* ---- Boxes -------------------------------------------------------------------------------- */

enum { BOX_OPERANDS = 6 };

static const ir_node *one_element(ir_graph *g, const ir_node *x, weir_dtype dtype, const char *what)
{
    ir_require(g, IR_EQUAL, ir_element_count(g, x), ir_size(g, 1),
               "the %s must be one number, but has {a}", what);
    return ir_cast(g, ir_reshape(g, x, 0, NULL), dtype);
}

static bool box_operands(ir_graph *g, const nn_boxes *p, const ir_node **out)
{
    const ir_node *boxes = p->boxes, *scores = p->scores;
    if (boxes->rank != 3 || scores->rank != 3)
        ir_fail(g, WEIR_INVALID_ARGUMENT,
                "expected [batch, n, 4] boxes and [batch, classes, n] scores, but got %s and %s",
                ir_type_text(g, boxes), ir_type_text(g, scores));
    if (ir_failed(g))
        return false;
    ir_require(g, IR_EQUAL, boxes->dims[2], ir_size(g, 4), "a box has {a} coordinates, not 4");
    ir_require(g, IR_EQUAL, boxes->dims[0], scores->dims[0],
               "the boxes have a batch of {a}, but the scores one of {b}");
    ir_require(g, IR_EQUAL, boxes->dims[1], scores->dims[2], "{a} boxes have {b} scores");

    out[0] = ir_cast(g, boxes, WEIR_F32);
    out[1] = ir_cast(g, scores, WEIR_F32);
    const expr *none[] = {boxes->dims[0], ir_size(g, 0)};
    out[2] = p->groups ? ir_cast(g, p->groups, WEIR_F32)
                       : ir_broadcast(g, ir_scalar(g, WEIR_F32, 0), 2, none);
    out[3] = one_element(g, p->most_overlap, WEIR_F32, "threshold of overlap");
    out[4] = p->least_score ? one_element(g, p->least_score, WEIR_F32, "threshold of scores")
                            : ir_scalar(g, WEIR_F32, NAN);
    out[5] = p->limit ? one_element(g, p->limit, WEIR_I64, "limit on boxes")
                      : ir_integer(g, WEIR_I64, INT64_MAX);
    return !ir_failed(g);
}

const ir_node *nn_rank_boxes(ir_graph *g, const nn_boxes *problem)
{
    const ir_node *inputs[BOX_OPERANDS], *places = problem->scores;
    ir_type type = {WEIR_I64, 3, problem->scores->dims};
    if (box_operands(g, problem, inputs))
        call_builtin(g, "rank_boxes", inputs, BOX_OPERANDS, &type, 1, &places);
    return places;
}

const ir_node *nn_list_boxes(ir_graph *g, const nn_boxes *problem)
{
    const ir_node *inputs[BOX_OPERANDS], *results[2];
    if (!box_operands(g, problem, inputs))
        return problem->scores;
    const expr *const *dims = problem->scores->dims, *const *limit =
                                                         ir_known_integers(g, inputs[5]);
    const expr *most = dims[2];
    if (limit && limit[0]->high < FORMAT_MAX_SIZE)
        most = expr_min(g->exprs, most, expr_max(g->exprs, limit[0], ir_size(g, 0)));
    const expr *room[2];
    room[0] = expr_mul(g->exprs, expr_product(g->exprs, dims, 2), most);
    room[1] = ir_size(g, 3);
    const ir_type types[] = {{WEIR_I64, 2, room}, {.dtype = WEIR_I64}};
    call_builtin(g, "list_boxes", inputs, BOX_OPERANDS, types, 2, results);
    return counted_rows(g, results[0], results[1]);
}

/* ---- The rest ----------------------------------------------------------------------------- */

const ir_node *nn_determinant(ir_graph *g, const ir_node *x)
{
    int batch_rank = x->rank - 2;
    if (batch_rank < 0 || !dtype_is_float(x->dtype))
        return ir_fail(g, WEIR_INVALID_ARGUMENT, "%s has no determinant: expected float matrices",
                       ir_type_text(g, x));
    ir_require(g, IR_EQUAL, x->dims[batch_rank], x->dims[batch_rank + 1],
               "a matrix of {a} by {b} has no determinant");
    const ir_node *matrices = ir_cast(g, nn_merge_axes(g, x, 0, batch_rank), WEIR_F64), *results;
    call_builtin(g, "determinant", &matrices, 1, &(ir_type){WEIR_F64, 1, matrices->dims}, 1,
                 &results);
    return ir_cast(g, ir_reshape(g, results, batch_rank, x->dims), x->dtype);
}

const ir_node *nn_fresh_seed(ir_graph *g)
{
    const ir_node *seed;
    call_builtin(g, "seed", NULL, 0, &(ir_type){.dtype = WEIR_U64}, 1, &seed);
    return seed;
}

const ir_node *nn_run_number(ir_graph *g)
{
    const ir_region *region = g->region;
    const ir_node *number;
    g->region = NULL;
    call_builtin(g, "ticket", NULL, 0, &(ir_type){.dtype = WEIR_U64}, 1, &number);
    g->region = region;
    return number;
}
