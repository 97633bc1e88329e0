/* What keeps a compile's work in proportion to its graph, counted rather than timed. */
#include "codegen/cpu/dots.h"
#include "codegen/kernels.h"
#include "ir/rewrite.h"
#include "passes/isolate.h"
#include "passes/optimize.h"
#include "tests/codegen/host_targets.h"
#include "tests/ir/parse_graph.h"

typedef struct {
    const ir_graph *source;
    arena *arena;
    size_t tasks, schedules, largest_kernel, new_expressions, longest_constant;
} census;

static uint32_t next_expression(const ir_graph *g)
{
    return expr_symbol(g->exprs, "marker", 0, 1)->id;
}

/* The most nodes in a line that computing one constant takes. */
static size_t longest_constant(arena *a, const ir_graph *g)
{
    size_t *lengths = ARENA_ARRAY(a, size_t, g->nodes.count), longest = 0;
    for (size_t id = 0; id < g->nodes.count; id++) {
        const ir_node *node = g->nodes.items[id];
        for (int i = 0; node->constant && i < node->input_count; i++)
            if (lengths[id] <= lengths[node->inputs[i]->id])
                lengths[id] = lengths[node->inputs[i]->id] + 1;
        longest = lengths[id] > longest ? lengths[id] : longest;
    }
    return longest;
}

static weir_status count(void *context)
{
    census *c = context;
    cpu_target targets[MAX_HOST_TARGETS];
    host_targets(targets);
    layout_options layout = cpu_layout(targets);
    ir_graph *g = optimize(ir_clone(c->arena, c->source, NULL), &layout, NULL);
    isolate(g);
    TRY(status_copy(g->error));
    c->longest_constant = longest_constant(c->arena, g);

    uint32_t first = next_expression(g);
    scheduled_graph s;
    TRY(schedule_graph(c->arena, g, 0, (any_target){.cpu = targets}, options_or_defaults(NULL),
                       &s));
    c->new_expressions = next_expression(g) - first;
    c->tasks = s.tasks.count;
    c->schedules = s.schedules_built;
    for (size_t i = 0; i < s.kernels.count; i++)
        if (c->largest_kernel < s.kernels.items[i].code.count)
            c->largest_kernel = s.kernels.items[i].code.count;
    return NULL;
}

/* Each layer is `layer` with the number of the layer for "@", and of the one before for "#". */
static census take_census(const char *inputs, const char *layer, int layers)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    for (int i = 1; i <= layers; i++)
        for (const char *c = layer; *c; c++)
            *c == '@' || *c == '#' ? fprintf(out, "%d", i - (*c == '#')) : fputc(*c, out);
    fclose(out);
    ir_graph *g = test_parse_graph("%s %s output y = x%d", inputs, text, layers);
    free(text);

    census c = {.source = g, .arena = arena_new_root()};
    ASSERT_OK(arena_guard(count, &c));
    arena_free(c.arena);
    weir_graph_free(g);
    return c;
}

TEST(repeated_layers_are_scheduled_once)
{
    census c = take_census("input x0: f32[n, 8], w: f32[8, 8]", " x@ = tanh(matmul(x#, w))", 200);
    assert_int_equal(c.tasks, 200);
    assert_in_range(c.schedules, 1, 3);
}

TEST(scheduling_leaves_no_index_expressions_behind)
{
    census c = take_census("input x0: f32[n, 8], w: f32[8, 8]",
                           " x@ = add(matmul(x#, w), broadcast(f32(@), [n, 8]))", 50);
    assert_int_equal(c.schedules, 50);             /* each has a literal of its own */
    assert_in_range(c.new_expressions, 1, 50 * 8); /* fusion makes a few; a schedule, hundreds */
}

TEST(nested_concats_do_not_double_their_code)
{
    const char *layer = " x@ = concat([x#, neg(x#)], 0)";
    census few = take_census("input x0: f32[37]", layer, 2);
    census many = take_census("input x0: f32[37]", layer, 10);
    assert_in_range(many.largest_kernel, 1, 2 * few.largest_kernel);
}

TEST(a_chain_of_constants_is_not_recomputed_for_each_use)
{
    census c = take_census("input x0: f32[300] c0 = cast(iota(300), f32)",
                           " c@ = cos(c#) x@ = sub(c@, x#)", 500);
    assert_in_range(c.longest_constant, 1, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(repeated_layers_are_scheduled_once),
        cmocka_unit_test(scheduling_leaves_no_index_expressions_behind),
        cmocka_unit_test(nested_concats_do_not_double_their_code),
        cmocka_unit_test(a_chain_of_constants_is_not_recomputed_for_each_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
