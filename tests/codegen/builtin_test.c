/* Calls of the built-in functions, compiled and evaluated, against values worked out by hand. */
#include "ir/nn.h"
#include "ir/nn_select.h"
#include "ir/text.h"
#include "runtime/format.h"
#include "tests/codegen/example.h"
#include "tests/runtime/test.h"

#include <sys/wait.h>
#include <unistd.h>

static void parse(example *e, const char *text)
{
    ir_parse(e->g, text, strlen(text));
    ASSERT_OK(ir_verify(e->g));
}

static size_t count_calls(const ir_graph *g)
{
    size_t count = 0;
    for (size_t id = 0; id < g->nodes.count; id++)
        count += g->nodes.items[id]->op == IR_CALL;
    return count;
}

TEST(sorting_is_stable_and_nan_is_greatest)
{
    example *e = *state;
    const ir_node *x = example_input(e, "f32[n]");
    ir_add_output(e->g, "rising", nn_argsort(e->g, x, 0, false));
    ir_add_output(e->g, "falling", nn_argsort(e->g, x, 0, true));
    example_gives(e, "f32[7] 0 nan -inf 2 -0 -nan 2", "i64[7] 2 0 4 3 6 1 5; i64[7] 1 5 3 6 0 4 2");
    example_gives(e, "f32[0]", "i64[0]; i64[0]");
}

TEST(top_k_takes_any_axis_and_a_computed_count)
{
    example *e = *state;
    const ir_node *x = example_input(e, "i8[m,n]"), *k = example_input(e, "i64[]");
    const ir_node *places = nn_top_k(e->g, x, 0, ir_bind(e->g, k, 0, 100), true);
    ir_add_output(e->g, "values", ir_gather(e->g, x, places, 0));
    example_gives(e, "i8[3,2] 1 -5 3 -7 2 9; i64[] 2", "i8[2,2] 3 9 2 -5");
    example_gives(e, "i8[3,2] 1 -5 3 -7 2 9; i64[] 0", "i8[0,2]");
    example_fails(e, "i8[1,2] 1 2; i64[] 2", WEIR_INVALID_ARGUMENT, "cannot take 2 of 1");
}

TEST(boxes_compete_within_their_groups)
{
    example *e = *state;
    nn_boxes problem = {.boxes = example_input(e, "f32[1,n,4]")};
    problem.scores = example_input(e, "f32[1,1,n]");
    problem.most_overlap = ir_scalar(e->g, WEIR_F32, 0.5);
    problem.least_score = ir_scalar(e->g, WEIR_F32, 1);
    ir_add_output(e->g, "listed", nn_list_boxes(e->g, &problem));
    problem.groups = example_input(e, "i32[1,n]");
    ir_add_output(e->g, "ranked", nn_rank_boxes(e->g, &problem));
    example_gives(e,
                  "f32[1,5,4] 0 0 4 4  0 0 4 3  0 0 3 4  0 0 4 2  8 8 9 9; f32[1,1,5] 9 8 7 6 1;"
                  "i32[1,5] 0 1 0 0 0",
                  "i64[2,3] 0 0 0 0 0 3; i64[1,1,5] 0 1 3 -1 -1");
    example_gives(e, "f32[1,0,4]; f32[1,1,0]; i32[1,0]", "i64[0,3]; i64[1,1,0]");
}

TEST(unique_rows_come_sorted_or_as_met)
{
    example *e = *state;
    const ir_node *x = example_input(e, "i32[n,2]");
    for (int sorted = 0; sorted <= 1; sorted++) {
        nn_distinct found = nn_unique(e->g, x, 0, sorted);
        ir_add_output(e->g, "firsts", found.firsts);
        ir_add_output(e->g, "counts", found.counts);
        ir_add_output(e->g, "groups", found.groups);
    }
    example_gives(e, "i32[4,2] 2 1  1 5  2 1  2 0",
                  "i64[3] 0 1 3; i64[3] 2 1 1; i64[4] 0 1 0 2; "
                  "i64[3] 1 3 0; i64[3] 1 1 2; i64[4] 2 0 2 1");
}

TEST(determinants_pivot)
{
    example *e = *state;
    ir_add_output(e->g, "y", nn_determinant(e->g, example_input(e, "f32[b,m,n]")));
    example_gives(e, "f32[3,2,2] 0 2 3 1  1 2 2 4  4 0 0 0.5", "f32[3] -6 0 2");
    example_gives(e, "f32[1,0,0]", "f32[1] 1");
    example_fails(e, "f32[1,1,2] 1 2", WEIR_INVALID_ARGUMENT, "1 by 2 has no determinant");
}

TEST(pure_calls_fold_and_merge_but_seeds_do_not)
{
    example *e = *state;
    ir_graph *g = e->g;
    const ir_node *known = ir_const(g, WEIR_I32, 1, (int64_t[]){3}, (int32_t[]){5, 1, 3});
    const ir_node *places = nn_argsort(g, known, 0, false), *x = example_input(e, "f32[n]");
    assert_int_equal(places->op, IR_CONST);
    assert_memory_equal(places->data, ((int64_t[]){1, 2, 0}), sizeof(int64_t[3]));
    assert_ptr_equal(nn_argsort(g, x, 0, false), nn_argsort(g, x, 0, false));
    assert_int_equal(count_calls(g), 1);
    assert_ptr_not_equal(nn_fresh_seed(g), nn_fresh_seed(g));
}

static uint64_t run_for_word(weir_program *program)
{
    weir_tensor *output;
    ASSERT_OK(weir_call(NULL, program, NULL, 0, &output, 1));
    uint64_t seed = *(uint64_t *)weir_tensor_data(output);
    weir_tensor_release(output);
    return seed;
}

TEST(each_run_and_each_child_has_its_own_seed)
{
    example *e = *state;
    ir_add_output(e->g, "seed", nn_fresh_seed(e->g));
    ASSERT_OK(weir_compile(e->g, NULL, &e->program));
    assert_int_not_equal(run_for_word(e->program), run_for_word(e->program));

    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    uint64_t own = run_for_word(e->program), childs = own;
    if (child == 0)
        _exit(write(ends[1], &own, sizeof own) < 0);
    close(ends[1]);
    assert_int_equal(read(ends[0], &childs, sizeof childs), sizeof childs);
    close(ends[0]);
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_int_not_equal(own, childs);
}

TEST(runs_are_numbered_once_each)
{
    example *e = *state;
    ir_graph *g = e->g;
    const ir_node *sum = nn_run_number(g);
    ir_begin_loop(g);
    const ir_node *carried = ir_carry(g, sum, 0);
    const ir_node *next = ir_binary(g, IR_ADD, carried, nn_run_number(g));
    ir_end_loop(g, ir_size(g, 9), false, &next, 0, &sum);
    ir_add_output(g, "tenfold", sum);
    ASSERT_OK(weir_compile(g, NULL, &e->program));
    for (uint64_t run = 0; run < 3; run++)
        assert_int_equal(run_for_word(e->program), 10 * run);
}

TEST(results_leave_branches_and_loops)
{
    example *e = *state;
    parse(e, "weir 1 input x: i64[1, n], flag: bool\n"
             "last, all = loop i < 2 carry p = x {\n"
             "    q = call(\"weir\", \"sort\", [p, flag], [i64[1, n]])\n"
             "    yield q, q\n"
             "}\n"
             "y = if flag { yield call(\"weir\", \"sort\", [x, flag], [i64[1, 1]]) }\n"
             "    else { yield x }\n"
             "output last, all, y");
    example_gives(e, "i64[1,3] 30 10 20; bool[] 0",
                  "i64[1,3] 2 0 1; i64[2,1,3] 1 2 0 2 0 1; i64[1,3] 30 10 20");
    example_gives(e, "i64[1,3] 10 30 20; bool[] 1",
                  "i64[1,3] 1 0 2; i64[2,1,3] 1 2 0 1 0 2; i64[1,1] 1");
}

/* An older runtime passes over a variant with a feature that it does not know. */
TEST(only_a_file_with_a_call_needs_a_newer_runtime)
{
    example *e = *state;
    const ir_node *x = example_input(e, "f32[n]");
    for (int has_call = 0; has_call <= 1; has_call++) {
        mapping file;
        ir_add_output(e->g, "y", has_call ? nn_argsort(e->g, x, 0, false) : x);
        ASSERT_OK(compile_to_bytes(e->g, NULL, &file));
        const format_header *header = file.bytes;
        const format_variant *variant = (const format_variant *)(header + 1);
        assert_int_equal(header->table_count, has_call ? 24 : 20);
        assert_int_equal((variant->features & FORMAT_FEATURE_CALLS) != 0, has_call);
        mapping_close(&file);
    }
}

TEST(operands_of_the_wrong_type_are_refused)
{
    example *e = *state;
    parse(e, "weir 1 input x: f32[b, m, n]\n"
             "output cast(call(\"weir\", \"determinant\", [cast(x, f64)], [f64[b]]), f32)");
    example_gives(e, "f32[1,1,1] 3", "f32[1] 3");
    example_fails(e, "f32[1,2,1] 3 4", WEIR_INVALID_ARGUMENT, "function \"determinant\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        EXAMPLE_TEST(sorting_is_stable_and_nan_is_greatest),
        EXAMPLE_TEST(top_k_takes_any_axis_and_a_computed_count),
        EXAMPLE_TEST(boxes_compete_within_their_groups),
        EXAMPLE_TEST(unique_rows_come_sorted_or_as_met),
        EXAMPLE_TEST(determinants_pivot),
        EXAMPLE_TEST(pure_calls_fold_and_merge_but_seeds_do_not),
        EXAMPLE_TEST(each_run_and_each_child_has_its_own_seed),
        EXAMPLE_TEST(runs_are_numbered_once_each),
        EXAMPLE_TEST(results_leave_branches_and_loops),
        EXAMPLE_TEST(only_a_file_with_a_call_needs_a_newer_runtime),
        EXAMPLE_TEST(operands_of_the_wrong_type_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
