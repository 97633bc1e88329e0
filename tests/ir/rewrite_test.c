/* Regions and their symbols, copies of graphs, and the verifier. */
#include "ir/rewrite.h"
#include "tests/ir/graph_fixture.h"
#include "tests/ir/random_graph.h"

static ir_graph *clone_with(const char *name, int64_t size)
{
    map fixed = {0};
    map_put_pointer(memory, &fixed, dim(name), &size);
    return ir_clone(memory, g, &fixed);
}

static const char *output_type(const ir_graph *graph, size_t index)
{
    ASSERT_OK(ir_verify(graph));
    return ir_type_text(graph, graph->outputs.items[index].value);
}

static ir_op definer(const ir_graph *graph, size_t output)
{
    const ir_node *node = ir_symbol_definition(graph, graph->outputs.items[output].value->dims[0]);
    assert_non_null(node);
    assert_ptr_equal(graph->nodes.items[node->id], node);
    return node->op;
}

/* n == 1 ? x as [1] : concat(x, x), with the condition made after the branches. */
static void add_choice(const ir_node *x)
{
    const ir_region *then = ir_begin_branch(g);
    const ir_node *single = ir_unary(g, IR_EXP, reshape(x, "1"));
    ir_end_branch(g);
    const ir_region *otherwise = ir_begin_branch(g);
    const ir_node *doubled = ir_concat(g, (const ir_node *[]){x, x}, 2, 0), *result;
    ir_end_branch(g);
    const ir_node *condition = reshape(ir_binary(g, IR_EQ, sizes("n"), sizes("1")), "");
    ir_if(g, condition, then, &single, otherwise, &doubled, 1, &result);
    ir_add_output(g, "choice", result);
}

/* Appends each element of `x` to a list, and stacks each too. */
static void add_loop(const ir_node *x, const ir_node *condition)
{
    const ir_node *empty = input(WEIR_F32, "0");
    const ir_region *body = ir_begin_loop(g);
    const ir_node *values[3] = {ir_carry(g, condition ? condition : x, 0)}, *results[3];
    const ir_node *list = ir_carry(g, empty, 1);
    values[2] = ir_slice(g, x, &body->iteration, shape("1")->dims, &(int64_t){1});
    values[1] = ir_concat(g, (const ir_node *[]){list, values[2]}, 2, 0);
    ir_end_loop(g, dim("n"), condition != NULL, values, 1, results);
    ir_add_output(g, "list", results[1]);
    ir_add_output(g, "stack", results[2]);
}

TEST(every_copy_knows_what_defines_each_symbol)
{
    const ir_node *x = input(WEIR_F32, "n");
    add_choice(x);
    add_loop(x, input(WEIR_BOOL, ""));
    const ir_node *length = input(WEIR_I32, "1 1");
    assert_ptr_equal(ir_bind(g, length, 0, 99), ir_bind(g, length, 0, 99));
    ir_add_output(g, "range", ir_iota(g, ir_bind(g, length, 0, 99)));
    assert_null(ir_symbol_definition(g, dim("n")));

    const ir_graph *graphs[] = {g, ir_rewrite(g, NULL, NULL), ir_clone(memory, g, NULL)};
    for (size_t i = 0; i < COUNT_OF(graphs); i++) {
        ASSERT_OK(ir_verify(graphs[i]));
        assert_int_equal(definer(graphs[i], 0), IR_IF);
        assert_int_equal(definer(graphs[i], 1), IR_LOOP);
        assert_int_equal(definer(graphs[i], 2), IR_LOOP);
        assert_int_equal(definer(graphs[i], 3), IR_BIND);
        const ir_region *body = graphs[i]->regions.items[2];
        assert_ptr_equal(ir_symbol_definition(graphs[i], body->iteration), body->owner);
        assert_int_equal(graphs[i]->checks.count, 1);
        assert_int_equal(graphs[i]->inputs.count, 4);
    }
    for (size_t i = 0; i < g->outputs.count; i++)
        assert_true(ir_same_dims(graphs[1]->outputs.items[i].value, g->outputs.items[i].value));
}

TEST(fixed_sizes_decide_branches_loops_and_binds)
{
    const ir_node *x = input(WEIR_F32, "n");
    add_choice(x);
    add_loop(x, NULL);
    const ir_node *root = ir_unary(g, IR_SQRT, ir_cast(g, sizes("n"), WEIR_F32));
    ir_add_output(g, "range", ir_iota(g, ir_bind(g, ir_cast(g, root, WEIR_I64), 0, 99)));
    assert_string_equal(output_type(g, 2), "f32[n, 1]");

    ir_graph *nine = clone_with("n", 9), *none = clone_with("n", 0);
    assert_string_equal(output_type(nine, 0), "f32[18]");
    assert_string_equal(output_type(nine, 2), "f32[9, 1]");
    assert_string_equal(output_type(nine, 3), "i64[3]");
    assert_int_equal(count_live(nine, IR_IF) + count_live(nine, IR_BIND), 0);
    assert_string_equal(output_type(clone_with("n", 1), 0), "f32[1]");
    assert_string_equal(output_type(none, 1), "f32[0]");
    assert_string_equal(output_type(none, 2), "f32[0, 1]");
    assert_int_equal(count_live(none, IR_LOOP), 0);
}

TEST(a_fixed_size_that_breaks_a_check_shows_its_message)
{
    const ir_node *x = input(WEIR_F32, "n");
    g->origin = "the embedding";
    ir_require(g, IR_AT_MOST, dim("n"), dim("512"), "%s: {a} tokens exceed {b}", "100%");
    ir_add_output(g, "y", x);
    assert_int_equal(clone_with("n", 512)->checks.count, 0);
    ASSERT_FAILS(ir_verify(clone_with("n", 513)), WEIR_INVALID_ARGUMENT,
                 "100%: 513 tokens exceed 512\n  in the embedding");
}

TEST(dead_code_drops_out_but_checks_keep_their_binds)
{
    const ir_node *x = input(WEIR_F32, "n");
    add_choice(x);
    g->outputs.count = 0;
    ir_bind(g, input(WEIR_I64, ""), 0, 9);
    ir_require(g, IR_EQUAL, ir_bind(g, input(WEIR_I64, ""), 0, 9), dim("n"), "differs");

    const ir_graph *copy = ir_rewrite(g, NULL, NULL);
    ASSERT_OK(ir_verify(copy));
    assert_int_equal(copy->nodes.count, 4);
    assert_int_equal(count_live(copy, IR_BIND), 1);
    assert_int_equal(copy->checks.count, 1);
    assert_int_equal(copy->regions.count, 0);
}

static const ir_node *in_closed_branch(const expr **out_size)
{
    const ir_node *x = input(WEIR_I64, "");
    ir_begin_branch(g);
    const ir_node *inner = ir_unary(g, IR_NEG, x);
    if (out_size)
        *out_size = ir_bind(g, inner, 0, 9);
    ir_end_branch(g);
    return inner;
}

static void stack_growing_value(void)
{
    const ir_region *body = ir_begin_loop(g);
    const ir_node *value = ir_iota(g, body->iteration), *result;
    ir_end_loop(g, dim("3"), false, &value, 1, &result);
}

static void carry_other_size(void)
{
    const ir_node *initial = sizes("1 2"), *next = sizes("1 2 3"), *result;
    ir_begin_loop(g);
    ir_carry(g, initial, 0);
    ir_end_loop(g, dim("3"), false, &next, 0, &result);
}

static void nest_too_deeply(void)
{
    for (int depth = 0; depth <= IR_MAX_REGION_DEPTH; depth++) {
        ASSERT_OK(g->error);
        ir_begin_branch(g);
    }
}

TEST(nothing_leaks_out_of_a_region)
{
    const ir_node *x = input(WEIR_I64, ""), *outer = ir_unary(g, IR_ABS, x);
    ir_begin_branch(g);
    assert_ptr_equal(ir_unary(g, IR_ABS, x), outer);
    assert_null(ir_iota(g, dim("1000"))->region);
    const ir_node *inner = ir_unary(g, IR_NEG, x);
    ir_end_branch(g);
    assert_ptr_not_equal(ir_unary(g, IR_NEG, x), inner);
    ASSERT_OK(ir_verify(g));

    const expr *size;
    ASSERT_REFUSED(ir_copy(g, in_closed_branch(NULL)), WEIR_INVALID_ARGUMENT, "outside the branch");
    ASSERT_REFUSED((in_closed_branch(&size), ir_iota(g, size)), WEIR_INVALID_ARGUMENT,
                   "outside the branch");
    ASSERT_REFUSED(stack_growing_value(), WEIR_INVALID_ARGUMENT, "outside the branch or loop");
    ASSERT_REFUSED(carry_other_size(), WEIR_INVALID_ARGUMENT, "sizes 2 and 3 differ");
    ASSERT_REFUSED(ir_end_branch(g), WEIR_INVALID_ARGUMENT, "no open branch");
    ASSERT_REFUSED(nest_too_deeply(), WEIR_UNSUPPORTED, "nested more than 64");
}

/* neg(neg(x)) => x, unless the inner one has other uses. */
static const ir_node *cancel_negations(ir_rewriter *r, const ir_node *node,
                                       __attribute__((unused)) const ir_node *const *inputs)
{
    const ir_node *inner = node->op == IR_NEG ? ir_producer(node->inputs[0], IR_NEG) : NULL;
    return inner && r->uses[inner->id] == 1 ? ir_mapped(r, inner->inputs[0]) : NULL;
}

static const ir_node *change_type(ir_rewriter *r, __attribute__((unused)) const ir_node *node,
                                  const ir_node *const *inputs)
{
    return ir_cast(r->g, inputs[0], WEIR_F64);
}

TEST(a_visitor_replaces_nodes_of_a_very_deep_graph)
{
    const ir_node *x = input(WEIR_F32, "n");
    for (int i = 0; i < 100000; i++) {
        x = ir_unary(g, IR_NEG, x);
        if (i == 0)
            ir_add_output(g, "shared", x);
    }
    ir_add_output(g, "y", x);
    const ir_graph *copy = ir_rewrite(g, cancel_negations, NULL);
    ASSERT_OK(ir_verify(copy));
    assert_int_equal(count_live(copy, IR_NEG), 2);
    ASSERT_FAILS(ir_verify(ir_rewrite(g, change_type, NULL)), WEIR_INTERNAL, "into f64[n]");
}

TEST(a_very_wide_graph_is_copied)
{
    enum { WIDTH = 20000 };
    const ir_node *x = input(WEIR_F32, "n 20000");
    const ir_node **columns = ARENA_ARRAY(memory, const ir_node *, WIDTH);
    const expr *starts[] = {dim("0"), NULL}, *const *column = shape("n 1")->dims;
    for (int i = 0; i < WIDTH; i++) {
        starts[1] = ir_size(g, WIDTH - 1 - i);
        columns[i] = ir_slice(g, x, starts, column, (int64_t[]){1, 1});
    }
    ir_add_output(g, "y", ir_concat(g, columns, WIDTH, 0));
    assert_string_equal(output_type(clone_with("n", 3), 0), "f32[60000, 1]");
}

#define ASSERT_CAUGHT(node, damage, words)                    \
    do {                                                      \
        ir_node *broken = (ir_node *)(node), saved = *broken; \
        damage;                                               \
        ASSERT_FAILS(ir_verify(g), WEIR_INTERNAL, words);     \
        *broken = saved;                                      \
    } while (0)

TEST(the_verifier_catches_damage)
{
    const ir_node *x = input(WEIR_F32, "n"), *other = input(WEIR_F32, "m");
    const ir_node *sum = ir_binary(g, IR_ADD, x, x), *range = ir_iota(g, dim("n"));
    add_choice(x);
    const ir_node *result = g->outputs.items[0].value, *choice = result->inputs[0];
    const ir_node *mixed[] = {x, other}, *later[] = {x, result}, *last = ir_copy(g, x);
    ASSERT_OK(ir_verify(g));

    ASSERT_CAUGHT(sum, broken->dtype = WEIR_F64, "its type");
    ASSERT_CAUGHT(sum, broken->dims = other->dims, "its type");
    ASSERT_CAUGHT(sum, broken->inputs = mixed, "dims of its operands differ");
    ASSERT_CAUGHT(sum, broken->inputs = later, "does not come before");
    ASSERT_CAUGHT(sum, broken->input_count = 1, "number of operands");
    ASSERT_CAUGHT(sum, broken->constant = true, "constant");
    ASSERT_CAUGHT(sum, broken->id++, "its id");
    ASSERT_CAUGHT(range, broken->dims = shape("unknown")->dims, "nothing defines");
    ASSERT_CAUGHT(range, broken->dims = result->dims, "before its definition");
    ASSERT_CAUGHT(last, broken->inputs = &choice->inputs[1], "another region");
    ASSERT_CAUGHT(result, broken->dims = x->dims, "does not match its result");
    ASSERT_CAUGHT(result, broken->index = 1, "results do not follow");
    ASSERT_OK(ir_verify(g));
}

TEST(copies_of_random_graphs_are_valid_and_compute_the_same)
{
    for (uint64_t seed = 0; seed < 80; seed++) {
        random_graph *r = random_graph_new(seed);
        const random_case *c = random_graph_case(r, (int)(seed % 3));
        const ir_graph *symbolic = random_graph_symbolic(r);
        const ir_graph *graphs[] = {symbolic, c->fixed, ir_rewrite(symbolic, NULL, NULL),
                                    ir_rewrite(c->fixed, NULL, NULL),
                                    ir_clone(symbolic->shared, symbolic, NULL)};
        for (size_t i = 0; i < COUNT_OF(graphs); i++) {
            ASSERT_OK(status_context(ir_verify(graphs[i]), "in copy %zu of seed %d", i, (int)seed));
            ASSERT_OK(random_case_check(c, graphs[i]));
        }
        random_graph_free(r);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(every_copy_knows_what_defines_each_symbol),
        CASE(fixed_sizes_decide_branches_loops_and_binds),
        CASE(a_fixed_size_that_breaks_a_check_shows_its_message),
        CASE(dead_code_drops_out_but_checks_keep_their_binds),
        CASE(nothing_leaks_out_of_a_region),
        CASE(a_visitor_replaces_nodes_of_a_very_deep_graph),
        CASE(a_very_wide_graph_is_copied),
        CASE(the_verifier_catches_damage),
        CASE(copies_of_random_graphs_are_valid_and_compute_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
