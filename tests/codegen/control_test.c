/* Compiled outputs, computed sizes, branches and loops, against values worked out by hand. */
#include "tests/codegen/example.h"
#include "tests/runtime/test.h"

static const ir_node *add(ir_graph *g, const ir_node *a, const ir_node *b)
{
    return ir_binary(g, IR_ADD, a, b);
}

static const ir_node *with(ir_graph *g, ir_op op, const ir_node *x, double constant)
{
    return ir_binary(g, op, x, ir_full_like(g, x, constant));
}

static const ir_node *sum(ir_graph *g, const ir_node *x)
{
    return ir_reduce(g, x, IR_ADD, (1u << x->rank) - 1);
}

static const ir_node *join(ir_graph *g, const ir_node *a, const ir_node *b)
{
    return ir_concat(g, (const ir_node *[]){a, b}, 2, 0);
}

static const ir_node *as_value(ir_graph *g, const expr *e)
{
    return ir_dims(g, WEIR_I64, 0, NULL, &e);
}

static const expr *as_size(ir_graph *g, const ir_node *value)
{
    return ir_bind(g, value, 0, 1000);
}

static void add_outputs(ir_graph *g, const ir_node *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ir_add_output(g, "y", values[i]);
}

/* ---- Outputs ------------------------------------------------------------------------------ */

TEST(outputs_may_alias_anything_and_be_empty)
{
    example *e = *state;
    ir_graph *g = e->g;
    const ir_node *x = example_input(e, "f32[n]"), *twice = add(g, x, x);
    const ir_node *row = ir_reshape(g, twice, 2, (const expr *[]){ir_size(g, 1), x->dims[0]});
    add_outputs(
        g, (const ir_node *[]){x, twice, twice, row, sum(g, twice), ir_scalar(g, WEIR_F32, 7)}, 6);
    example_gives(e, "f32[2] 1 2",
                  "f32[2] 1 2; f32[2] 2 4; f32[2] 2 4; f32[1,2] 2 4; f32[] 6; f32[] 7");
    example_gives(e, "f32[0]", "f32[0]; f32[0]; f32[0]; f32[1,0]; f32[] 0; f32[] 7");
}

TEST(fixed_empty_tensors_and_unused_inputs)
{
    example *e = *state;
    const ir_node *a = example_input(e, "f32[2,0]"), *b = example_input(e, "f32[0,2]");
    example_input(e, "i64[unused]");
    add_outputs(e->g, (const ir_node *[]){ir_matmul(e->g, a, b), add(e->g, b, b), a}, 3);
    example_gives(e, "f32[2,0]; f32[0,2]; i64[1] 5", "f32[2,2] 0 0 0 0; f32[0,2]; f32[2,0]");
}

/* ---- Computed sizes ----------------------------------------------------------------------- */

TEST(one_computed_size_leads_to_another)
{
    example *e = *state;
    ir_graph *g = e->g;
    const ir_node *x = example_input(e, "i64[n]");
    const ir_node *early = ir_cumulate(g, x, IR_ADD, 0);
    const ir_node *range = ir_iota(g, as_size(g, sum(g, x)));
    const ir_node *ones = ir_full_like(g, ir_iota(g, as_size(g, sum(g, range))), 1);
    add_outputs(g, (const ir_node *[]){early, join(g, early, range), ones}, 3);
    example_gives(e, "i64[2] 1 3", "i64[2] 1 4; i64[6] 1 4 0 1 2 3; i64[6] 1 1 1 1 1 1");
    example_gives(e, "i64[1] 0", "i64[1] 0; i64[1] 0; i64[0]");
    example_fails(e, "i64[1] -3", WEIR_INVALID_ARGUMENT, "size is -3, but must be at least 0");
    example_fails(e, "i64[1] 50", WEIR_INVALID_ARGUMENT, "size is 1225, but must be at most 1000");
}

TEST(an_output_may_be_shaped_by_its_own_elements)
{
    example *e = *state;
    ir_graph *g = e->g;
    const ir_node *x = ir_cumulate(g, example_input(e, "i64[4]"), IR_ADD, 0);
    const expr *rows = as_size(g, ir_reduce(g, x, IR_MIN, 1));
    const expr *dims[] = {rows, expr_div(g->exprs, ir_size(g, 4), rows)};
    ir_add_output(g, "y", ir_reshape(g, x, 2, dims));
    example_gives(e, "i64[4] 2 1 1 1", "i64[2,2] 2 3 4 5");
    example_gives(e, "i64[4] 1 1 1 1", "i64[1,4] 1 2 3 4");
    example_fails(e, "i64[4] 3 1 1 1", WEIR_INVALID_ARGUMENT, "reshape");
}

TEST(an_output_waits_for_the_size_that_shapes_it)
{
    example *e = *state;
    ir_graph *g = e->g;
    const ir_node *x = example_input(e, "f32[4]");
    const expr *rows = as_size(g, example_input(e, "i64[]"));
    const expr *dims[] = {rows, expr_div(g->exprs, ir_size(g, 4), rows)};
    ir_add_output(g, "y", ir_reshape(g, ir_cumulate(g, x, IR_ADD, 0), 2, dims));
    example_gives(e, "f32[4] 1 2 3 4; i64[] 4", "f32[4,1] 1 3 6 10");
}

TEST(failed_checks_and_bad_indices_name_their_nodes)
{
    example *e = *state;
    ir_graph *g = e->g;
    const ir_node *x = example_input(e, "f32[n]"), *indices = example_input(e, "i64[k]");
    g->origin = "node \"guard\"";
    ir_require(g, IR_AT_MOST, indices->dims[0], x->dims[0], "{a} indices for {b} elements");
    g->origin = "node \"lookup\"";
    ir_add_output(g, "y", ir_gather(g, x, indices, 0));
    example_gives(e, "f32[3] 5 6 7; i64[2] -1 0", "f32[2] 7 5");
    example_fails(e, "f32[1] 5; i64[2] 9 9", WEIR_INVALID_ARGUMENT, "2 indices for 1 elements");
    example_fails(e, "f32[1] 5; i64[2] 9 9", WEIR_INVALID_ARGUMENT, "node \"guard\"");
    example_fails(e, "f32[3] 5 6 7; i64[2] 0 41", WEIR_OUT_OF_RANGE, "41");
    example_fails(e, "f32[3] 5 6 7; i64[2] 0 41", WEIR_OUT_OF_RANGE, "node \"lookup\"");
    example_gives(e, "f32[1] 5; i64[1] 0", "f32[1] 5");
}

/* ---- Branches ----------------------------------------------------------------------------- */

TEST(branches_yield_values_of_different_sizes)
{
    example *e = *state;
    ir_graph *g = e->g;
    const ir_node *condition = example_input(e, "bool[]"), *x = example_input(e, "i64[n]");
    const ir_node *outer = ir_cumulate(g, x, IR_ADD, 0), *results[3];
    const ir_region *then = ir_begin_branch(g);
    const ir_node *both = join(g, x, outer);
    const ir_node *then_values[] = {both, both, ir_integer(g, WEIR_I64, 9)};
    ir_end_branch(g);
    const ir_region *otherwise = ir_begin_branch(g);
    const ir_node *otherwise_values[] = {outer, ir_iota(g, as_size(g, sum(g, x))), sum(g, outer)};
    ir_end_branch(g);
    ir_if(g, condition, then, then_values, otherwise, otherwise_values, 3, results);
    add_outputs(g, (const ir_node *[]){results[0], with(g, IR_MUL, results[1], 2), results[2]}, 3);
    example_gives(e, "bool[] 1; i64[2] 1 2", "i64[4] 1 2 1 3; i64[4] 2 4 2 6; i64[] 9");
    example_gives(e, "bool[] 0; i64[2] 1 2", "i64[2] 1 3; i64[3] 0 2 4; i64[] 4");
    example_gives(e, "bool[] 0; i64[0]", "i64[0]; i64[0]; i64[] 0");
}

TEST(a_branch_that_is_not_taken_cannot_fail)
{
    example *e = *state;
    ir_graph *g = e->g;
    const ir_node *condition = example_input(e, "bool[]"), *x = example_input(e, "f32[0,n]");
    const expr *n = x->dims[1];
    const ir_region *then = ir_begin_branch(g);
    ir_require(g, IR_AT_MOST, n, ir_size(g, 3), "{a} is too many");
    const ir_node *cube = as_value(g, expr_product(g->exprs, (const expr *[]){n, n, n}, 3));
    ir_end_branch(g);
    const ir_region *otherwise = ir_begin_branch(g);
    const ir_node *zero = ir_integer(g, WEIR_I64, 0), *result;
    ir_end_branch(g);
    ir_if(g, condition, then, &cube, otherwise, &zero, 1, &result);
    ir_add_output(g, "y", result);
    example_gives(e, "bool[] 1; f32[0,3]", "i64[] 27");
    example_gives(e, "bool[] 0; f32[0,1000000000]", "i64[] 0");
    example_fails(e, "bool[] 1; f32[0,1000000000]", WEIR_INVALID_ARGUMENT,
                  "1000000000 is too many");
}

/* ---- Loops -------------------------------------------------------------------------------- */

TEST(carried_values_change_together_and_stack)
{
    example *e = *state;
    ir_graph *g = e->g;
    const expr *trips = ir_bind(g, example_input(e, "i64[]"), INT64_MIN, INT64_MAX);
    const ir_node *start = example_input(e, "f32[n]"), *results[5];
    ir_begin_loop(g);
    const ir_node *a = ir_carry(g, start, 0), *b = ir_carry(g, start, 0);
    const ir_node *same = ir_carry(g, start, 0), *next = add(g, a, b);
    ir_end_loop(g, trips, false, (const ir_node *[]){b, next, same, a, next}, 2, results);
    add_outputs(g, results, 5);
    example_gives(e, "i64[] 4; f32[1] 1",
                  "f32[1] 5; f32[1] 8; f32[1] 1; f32[4,1] 1 1 2 3; f32[4,1] 2 3 5 8");
    example_gives(e, "i64[] 1; f32[2] 1 2",
                  "f32[2] 1 2; f32[2] 2 4; f32[2] 1 2; f32[1,2] 1 2; f32[1,2] 2 4");
    example_gives(e, "i64[] 0; f32[1] 3", "f32[1] 3; f32[1] 3; f32[1] 3; f32[0,1]; f32[0,1]");
    example_gives(e, "i64[] -2; f32[1] 3", "f32[1] 3; f32[1] 3; f32[1] 3; f32[0,1]; f32[0,1]");
    example_gives(e, "i64[] 2; f32[0]", "f32[0]; f32[0]; f32[0]; f32[2,0]; f32[2,0]");
}

TEST(a_loop_stops_early)
{
    example *e = *state;
    ir_graph *g = e->g;
    const ir_node *start = example_input(e, "i64[]"), *results[3];
    const ir_node *first = with(g, IR_LT, start, 20);
    ir_begin_loop(g);
    ir_carry(g, first, 0);
    const ir_node *next = with(g, IR_MUL, ir_carry(g, start, 0), 2);
    ir_end_loop(g, ir_size(g, 4), true, (const ir_node *[]){with(g, IR_LT, next, 20), next, next},
                1, results);
    add_outputs(g, (const ir_node *[]){results[0], results[1], with(g, IR_ADD, results[2], 1)}, 3);
    example_gives(e, "i64[] 6", "bool[] 0; i64[] 24; i64[2] 13 25");
    example_gives(e, "i64[] 1", "bool[] 1; i64[] 16; i64[4] 3 5 9 17");
    example_gives(e, "i64[] 20", "bool[] 0; i64[] 20; i64[0]");
}

TEST(carried_sizes_change_together)
{
    example *e = *state;
    ir_graph *g = e->g;
    const expr *trips = as_size(g, example_input(e, "i64[]"));
    const ir_node *x = example_input(e, "u8[n]"), *y = example_input(e, "u8[k]"), *results[4];
    ir_begin_loop(g);
    const ir_node *a = ir_carry(g, x, 1), *b = ir_carry(g, y, 1), *c = ir_carry(g, x, 1);
    const ir_node *total = as_value(g, expr_add(g->exprs, a->dims[0], c->dims[0]));
    ir_end_loop(g, trips, false, (const ir_node *[]){b, a, join(g, c, a), total}, 1, results);
    add_outputs(g, results, 4);
    ir_add_output(g, "y",
                  as_value(g, expr_add(g->exprs, results[0]->dims[0], results[2]->dims[0])));
    example_gives(e, "i64[] 3; u8[1] 1; u8[2] 2 3",
                  "u8[2] 2 3; u8[1] 1; u8[5] 1 1 2 3 1; i64[3] 2 4 5; i64[] 7");
    example_gives(e, "i64[] 0; u8[1] 1; u8[2] 2 3", "u8[1] 1; u8[2] 2 3; u8[1] 1; i64[0]; i64[] 2");
}

TEST(a_body_computes_the_size_of_what_it_carries)
{
    example *e = *state;
    ir_graph *g = e->g;
    const ir_node *start = example_input(e, "i64[n]"), *result;
    ir_begin_loop(g);
    const ir_node *x = ir_carry(g, start, 1);
    const ir_node *next = ir_iota(g, expr_offset(g->exprs, as_size(g, sum(g, x)), 2));
    ir_end_loop(g, ir_size(g, 3), false, &next, 0, &result);
    ir_add_output(g, "y", result);
    example_gives(e, "i64[0]", "i64[5] 0 1 2 3 4");
    example_fails(e, "i64[1] 50", WEIR_INVALID_ARGUMENT, "size is 1326");
}

/* for i < n: { row = 0; for j < i: row += j odd ? steps[j] : 100; emit row } */
TEST(loops_and_branches_nest_and_capture)
{
    example *e = *state;
    ir_graph *g = e->g;
    const ir_node *steps = ir_cumulate(g, example_input(e, "i64[n]"), IR_ADD, 0);
    const ir_node *zero = ir_integer(g, WEIR_I64, 0), *chosen, *inner[2], *rows[2];
    const expr *i = ir_begin_loop(g)->iteration, *j = ir_begin_loop(g)->iteration;
    const ir_node *row = ir_carry(g, zero, 0);
    const ir_node *is_odd =
        ir_cast(g, as_value(g, expr_mod(g->exprs, j, ir_size(g, 2))), WEIR_BOOL);

    const ir_region *then = ir_begin_branch(g);
    const ir_node *index = ir_dims(g, WEIR_I64, 1, (int64_t[]){1}, &j);
    const ir_node *odd = sum(g, ir_gather(g, steps, index, 0));
    ir_end_branch(g);
    const ir_region *otherwise = ir_begin_branch(g);
    const ir_node *even = ir_integer(g, WEIR_I64, 100);
    ir_end_branch(g);
    ir_if(g, is_odd, then, &odd, otherwise, &even, 1, &chosen);

    ir_end_loop(g, i, false, (const ir_node *[]){add(g, row, chosen), chosen}, 1, inner);
    ir_end_loop(g, steps->dims[0], false, (const ir_node *[]){inner[0], sum(g, inner[1])}, 2, rows);
    add_outputs(g, rows, 2);
    example_gives(e, "i64[5] 1 2 3 4 5", "i64[5] 0 100 103 203 213; i64[5] 0 100 103 203 213");
    example_gives(e, "i64[0]", "i64[0]; i64[0]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        EXAMPLE_TEST(outputs_may_alias_anything_and_be_empty),
        EXAMPLE_TEST(fixed_empty_tensors_and_unused_inputs),
        EXAMPLE_TEST(one_computed_size_leads_to_another),
        EXAMPLE_TEST(an_output_may_be_shaped_by_its_own_elements),
        EXAMPLE_TEST(an_output_waits_for_the_size_that_shapes_it),
        EXAMPLE_TEST(failed_checks_and_bad_indices_name_their_nodes),
        EXAMPLE_TEST(branches_yield_values_of_different_sizes),
        EXAMPLE_TEST(a_branch_that_is_not_taken_cannot_fail),
        EXAMPLE_TEST(carried_values_change_together_and_stack),
        EXAMPLE_TEST(a_loop_stops_early),
        EXAMPLE_TEST(carried_sizes_change_together),
        EXAMPLE_TEST(a_body_computes_the_size_of_what_it_carries),
        EXAMPLE_TEST(loops_and_branches_nest_and_capture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
