/* Plans of made-up tasks, judged from the tables alone: safety, footprint, edges and stages. */
#include "passes/plan.h"

#include "passes/isolate.h"
#include "tests/runtime/test.h"

#define ROWS(m, table, type) TABLES_ROWS((m)->t, table, type)
#define COUNT(m, table, type) TABLES_COUNT((m)->t, table, type)

/* A graph whose tasks read whatever a test says. Each task's kernel number is its own index. */
typedef struct model {
    arena *arena;
    ir_graph *g;
    const ir_node *input; /* u8[n] */
    const expr *n;
    VEC(task) tasks;
    tables *t;
    int64_t *registers;
} model;

static model new_model(void)
{
    model m = {.arena = arena_new_root()};
    m.g = ir_graph_new(m.arena, NULL);
    m.n = ir_named_dim(m.g, "n");
    m.input = ir_input(m.g, "x", WEIR_U8, 1, &m.n);
    return m;
}

static fusion_group *add_writer(model *m, const ir_node *target)
{
    fusion_group *group = ARENA_NEW(m->arena, fusion_group);
    *group = (fusion_group){.region = target->region, .value = target, .target = target};
    const expr *one = ir_size(m->g, 1);
    task t = {.group = group, .kernel = (uint32_t)m->tasks.count};
    t.tile_count = t.scratch_bytes = t.flops = t.bytes = one;
    VEC_PUSH(m->arena, &m->tasks, t);
    return group;
}

static const ir_node *new_value(model *m, weir_dtype dtype, int rank, const expr *size)
{
    return ir_copy(m->g, ir_broadcast(m->g, ir_integer(m->g, dtype, 0), rank, &size));
}

/* A task that reads `a` and `b`, where given. */
static const ir_node *compute(model *m, const ir_node *target, const ir_node *a, const ir_node *b)
{
    fusion_group *group = add_writer(m, target);
    if (a)
        VEC_PUSH(m->arena, &group->reads, a);
    if (b)
        VEC_PUSH(m->arena, &group->reads, b);
    return target;
}

static const ir_node *layer(model *m, const expr *bytes, const ir_node *a, const ir_node *b)
{
    return compute(m, new_value(m, WEIR_U8, 1, bytes), a, b);
}

static const ir_node *fixed_layer(model *m, int64_t bytes, const ir_node *a, const ir_node *b)
{
    return layer(m, ir_size(m->g, bytes), a, b);
}

static const expr *bind_size(model *m, const ir_node *source)
{
    return ir_bind(m->g, compute(m, new_value(m, WEIR_I64, 0, NULL), source, NULL), 0, 1000);
}

static void make_plan(model *m, const ir_node *output)
{
    ir_add_output(m->g, "y", output);
    ASSERT_OK(m->g->error);
    m->t = tables_new(m->arena);
    ASSERT_OK(plan(m->t, m->g, &(premises){0}, m->tasks.items, m->tasks.count));
}

static const format_plan *plan_at(const model *m, uint32_t index)
{
    return &ROWS(m, FORMAT_PLANS, format_plan)[index];
}

static const format_step *step_at(const model *m, uint32_t index)
{
    return &ROWS(m, FORMAT_STEPS, format_step)[index];
}

static uint32_t index_at(const model *m, format_range range, uint32_t i)
{
    return ROWS(m, FORMAT_INDICES, uint32_t)[range.first + i];
}

static const format_launch *launch_at(const model *m, uint32_t step)
{
    return &ROWS(m, FORMAT_LAUNCHES, format_launch)[step_at(m, step)->row];
}

/* The step of the first task that writes `target`. */
static uint32_t step_of(const model *m, const ir_node *target)
{
    uint32_t step = 0;
    while (step_at(m, step)->kind != FORMAT_STEP_LAUNCH ||
           m->tasks.items[launch_at(m, step)->kernel].group->target != target)
        step++;
    return step;
}

static uint32_t plan_of(const model *m, const ir_node *target)
{
    uint32_t step = step_of(m, target), index = 0;
    while (step - plan_at(m, index)->steps.first >= plan_at(m, index)->steps.count)
        index++;
    return index;
}

/* Runs the first plan's bytecode, whose values are never negative, and returns its arena's size. */
static int64_t arena_bytes(model *m, int64_t n)
{
    int64_t *r = m->registers = ARENA_COPY(m->arena, int64_t, ROWS(m, FORMAT_REGISTERS, int64_t),
                                           COUNT(m, FORMAT_REGISTERS, int64_t));
    r[ROWS(m, FORMAT_DIMS, format_dim)[0].size] = n;
    format_range code = plan_at(m, 0)->instructions;
    for (uint32_t i = code.first; i < code.first + code.count; i++) {
        format_instruction op = ROWS(m, FORMAT_INSTRUCTIONS, format_instruction)[i];
        assert_true(op.opcode <= FORMAT_DIV || op.opcode == FORMAT_MAX);
        r[op.result] = op.opcode == FORMAT_ADD   ? r[op.a] + r[op.b]
                       : op.opcode == FORMAT_MUL ? r[op.a] * r[op.b]
                       : op.opcode == FORMAT_DIV ? r[op.a] / r[op.b]
                                                 : max_i64(r[op.a], r[op.b]);
    }
    return r[plan_at(m, 0)->arena_bytes];
}

static size_t edge_count(const model *m)
{
    size_t count = 0;
    for (uint32_t i = 0; i < COUNT(m, FORMAT_STEPS, format_step); i++)
        count += step_at(m, i)->predecessor_count;
    return count;
}

/* ---- Safety, by brute force --------------------------------------------------------------- */

typedef struct closure {
    uint32_t count;
    bool *precedes;
} closure;

static bool precedes(const closure *c, uint32_t a, uint32_t b)
{
    return c->precedes[a * c->count + b];
}

/* Of the first plan, whose steps come first. */
static closure close_edges(const model *m)
{
    closure c = {.count = plan_at(m, 0)->steps.count};
    c.precedes = ARENA_ARRAY(m->arena, bool, (size_t)c.count *c.count);
    uint32_t *arrivals = ARENA_ARRAY(m->arena, uint32_t, c.count);
    for (uint32_t from = c.count; from-- > 0;) {
        for (uint32_t i = 0; i < step_at(m, from)->successors.count; i++) {
            uint32_t to = index_at(m, step_at(m, from)->successors, i);
            assert_in_range(to, from + 1, c.count - 1);
            arrivals[to]++;
            for (uint32_t later = to; later < c.count; later++)
                c.precedes[from * c.count + later] |= later == to || precedes(&c, to, later);
        }
    }
    for (uint32_t i = 0; i < c.count; i++)
        assert_int_equal(arrivals[i], step_at(m, i)->predecessor_count);
    return c;
}

typedef struct usage {
    VEC(uint32_t) writers, users;
} usage;

static bool ends_before(const closure *c, const usage *older, const usage *newer)
{
    for (size_t i = 0; i < older->users.count; i++)
        for (size_t j = 0; j < newer->writers.count; j++)
            if (!precedes(c, older->users.items[i], newer->writers.items[j]))
                return false;
    return true;
}

static usage *find_usage(const model *m, const closure *c)
{
    usage *uses = ARENA_ARRAY(m->arena, usage, COUNT(m, FORMAT_BUFFERS, format_buffer));
    for (uint32_t step = 0; step < c->count; step++) {
        format_range buffers = launch_at(m, step)->buffers;
        VEC_PUSH(m->arena, &uses[index_at(m, buffers, 0)].writers, step);
        for (uint32_t i = 0; i < buffers.count; i++)
            VEC_PUSH(m->arena, &uses[index_at(m, buffers, i)].users, step);
    }
    for (uint32_t step = 0; step < c->count; step++) {
        format_range buffers = launch_at(m, step)->buffers;
        for (uint32_t i = 1; i < buffers.count; i++) {
            const usage *read = &uses[index_at(m, buffers, i)];
            for (size_t j = 0; j < read->writers.count; j++)
                assert_true(precedes(c, read->writers.items[j], step));
        }
    }
    return uses;
}

/* Returns how many pairs of buffers share memory. */
static size_t assert_safe(model *m, int64_t n)
{
    int64_t total = arena_bytes(m, n);
    closure c = close_edges(m);
    assert_int_equal(c.count, m->tasks.count);
    const usage *uses = find_usage(m, &c);
    const format_buffer *buffers = ROWS(m, FORMAT_BUFFERS, format_buffer);
    const int64_t *r = m->registers;
    size_t sharing = 0;
    for (uint32_t a = 0; a < COUNT(m, FORMAT_BUFFERS, format_buffer); a++) {
        if (buffers[a].kind != FORMAT_BUFFER_ARENA)
            continue;
        int64_t begin = r[buffers[a].place], end = begin + r[buffers[a].bytes];
        assert_true(begin >= 0 && begin % FORMAT_ALIGNMENT == 0 && end <= total);
        for (uint32_t b = 0; b < a; b++) {
            if (buffers[b].kind != FORMAT_BUFFER_ARENA ||
                max_i64(begin, r[buffers[b].place]) >=
                    min_i64(end, r[buffers[b].place] + r[buffers[b].bytes]))
                continue;
            sharing++;
            assert_true(ends_before(&c, &uses[a], &uses[b]) || ends_before(&c, &uses[b], &uses[a]));
        }
    }
    return sharing;
}

static void make_random_plan(model *m, uint64_t *seed, bool symbolic)
{
    int64_t count = random_between(seed, 1, 150), reach = random_between(seed, 1, 40);
    int64_t most_reads = random_between(seed, 1, 4);
    const ir_node **values = ARENA_ARRAY(m->arena, const ir_node *, count + 1);
    values[0] = m->input;
    for (int64_t i = 1; i <= count; i++) {
        const expr *bytes = ir_size(m->g, random_between(seed, 0, 8 << random_between(seed, 0, 9)));
        if (symbolic && random_between(seed, 0, 1))
            bytes = expr_mul(m->g->exprs, m->n, random_between(seed, 0, 3) ? bytes : m->n);
        values[i] = new_value(m, WEIR_U8, 1, bytes);
        for (int64_t writers = random_between(seed, 0, 9) ? 1 : random_between(seed, 2, 24);
             writers > 0; writers--) {
            fusion_group *group = add_writer(m, values[i]);
            for (int64_t reads = random_between(seed, 0, most_reads); reads > 0; reads--)
                VEC_PUSH(m->arena, &group->reads,
                         values[random_between(seed, max_i64(0, i - reach), i - 1)]);
        }
    }
    make_plan(m, values[count]);
}

TEST(buffers_that_may_be_live_at_once_never_overlap)
{
    size_t sharing = 0;
    for (uint64_t round = 0; round < 120; round++) {
        uint64_t seed = round;
        model m = new_model();
        make_random_plan(&m, &seed, round % 2);
        sharing += assert_safe(&m, random_between(&seed, 0, 3));
        if (round % 2)
            sharing += assert_safe(&m, random_between(&seed, 4, 5000));
        arena_free(m.arena);
    }
    assert_in_range(sharing, 10000, SIZE_MAX);
}

TEST(many_writers_and_many_readers_need_few_edges)
{
    model m = new_model();
    const ir_node *joined = new_value(&m, WEIR_U8, 1, m.n), *last = NULL;
    for (int i = 0; i < 200; i++)
        compute(&m, joined, m.input, NULL);
    for (int i = 0; i < 200; i++)
        last = layer(&m, m.n, joined, NULL);
    make_plan(&m, last);
    assert_safe(&m, 100);
    assert_in_range(edge_count(&m), 399, 800);
    arena_free(m.arena);
}

/* ---- Footprint and parallelism ------------------------------------------------------------ */

TEST(a_chain_takes_two_slots_and_three_with_residuals)
{
    for (int variant = 0; variant < 4; variant++) {
        bool residual = variant & 1, symbolic = variant & 2;
        model m = new_model();
        const expr *bytes = symbolic ? expr_scale(m.g->exprs, m.n, 64) : ir_size(m.g, 640);
        const ir_node *x = m.input;
        for (int i = 0; i < 20; i++)
            x = layer(&m, bytes, layer(&m, bytes, x, NULL), residual ? x : NULL);
        make_plan(&m, x);
        assert_int_equal(arena_bytes(&m, 10), (residual ? 3 : 2) * 640);
        assert_int_equal(edge_count(&m), 39);
        assert_in_range(plan_at(&m, 0)->instructions.count, 0, 3);
        assert_safe(&m, 10);
        arena_free(m.arena);
    }
}

TEST(two_fixed_buffers_share_the_memory_of_a_larger_one)
{
    model m = new_model();
    const ir_node *narrow = fixed_layer(&m, 64, fixed_layer(&m, 2048, m.input, NULL), NULL);
    const ir_node *a = fixed_layer(&m, 1024, narrow, NULL),
                  *b = fixed_layer(&m, 1024, narrow, NULL);
    make_plan(&m, fixed_layer(&m, 1, a, b));
    assert_int_equal(arena_bytes(&m, 0), 2048 + 64);
    assert_safe(&m, 0);
    arena_free(m.arena);
}

TEST(side_inputs_are_computed_when_needed)
{
    model m = new_model();
    const ir_node *sides[30], *x = m.input;
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        sides[i] = layer(&m, m.n, m.input, NULL);
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        x = layer(&m, m.n, sides[i], x);
    make_plan(&m, x);
    assert_int_equal(step_of(&m, sides[29]), step_of(&m, x) - 1);
    assert_in_range(arena_bytes(&m, 64), 3 * 64, 5 * 64);
    assert_safe(&m, 64);
    arena_free(m.arena);
}

TEST(sharing_memory_leaves_long_towers_parallel)
{
    model m = new_model();
    const ir_node *left = m.input, *right = m.input;
    for (int i = 0; i < 150; i++) {
        left = layer(&m, m.n, left, NULL);
        right = layer(&m, m.n, right, NULL);
    }
    make_plan(&m, layer(&m, m.n, left, right));
    assert_int_equal(arena_bytes(&m, 64), 4 * 64);
    assert_int_equal(edge_count(&m), 300);
    arena_free(m.arena);
}

TEST(huge_plans_have_small_arenas_and_few_edges)
{
    for (int wide = 0; wide < 2; wide++) {
        model m = new_model();
        const ir_node *x = m.input;
        for (int i = 0; i < 50000; i++)
            x = layer(&m, m.n, layer(&m, m.n, wide ? m.input : x, NULL), NULL);
        make_plan(&m, x);
        assert_in_range(arena_bytes(&m, 64), 2 * 64, (wide ? 70 : 2) * 64);
        assert_in_range(edge_count(&m), 50000, 150000);
        arena_free(m.arena);
    }
}

/* ---- Stages ------------------------------------------------------------------------------- */

TEST(a_step_goes_in_the_first_plan_that_knows_its_sizes)
{
    model m = new_model();
    const ir_node *early = layer(&m, m.n, m.input, NULL);
    const expr *a = bind_size(&m, early), *b = bind_size(&m, m.input);
    const ir_node *sized = layer(&m, expr_add(m.g->exprs, a, b), early, NULL);
    const ir_node *independent = layer(&m, m.n, layer(&m, m.n, m.input, NULL), NULL);
    const ir_node *reader = layer(&m, m.n, sized, independent);
    const ir_node *last = layer(&m, expr_add(m.g->exprs, a, bind_size(&m, reader)), NULL, NULL);
    ir_add_output(m.g, "sized", sized);
    make_plan(&m, last);

    assert_int_equal(COUNT(&m, FORMAT_PLANS, format_plan), 3);
    assert_int_equal(plan_at(&m, 0)->next, 1);
    assert_int_equal(plan_at(&m, 1)->next, 2);
    assert_int_equal(plan_at(&m, 2)->next, FORMAT_NONE);
    const ir_node *targets[] = {early, independent, sized, reader, last};
    for (uint32_t i = 0; i < COUNT_OF(targets); i++)
        assert_int_equal(plan_of(&m, targets[i]), i / 2);
    arena_free(m.arena);
}

TEST(a_buffer_that_a_later_plan_reads_is_not_reused)
{
    model m = new_model();
    const ir_node *kept = fixed_layer(&m, 64, m.input, NULL), *x = kept;
    for (int i = 0; i < 5; i++)
        x = fixed_layer(&m, 64, x, NULL);
    make_plan(&m, layer(&m, bind_size(&m, x), kept, NULL));
    assert_int_equal(arena_bytes(&m, 0), 3 * 64);
    arena_free(m.arena);
}

TEST(all_that_follows_a_checked_size_waits_for_the_check)
{
    model m = new_model();
    const ir_node *before = layer(&m, m.n, m.input, NULL);
    const expr *size = bind_size(&m, m.input);
    ir_require(m.g, IR_EQUAL, size, m.n, "late");
    ir_require(m.g, IR_AT_MOST, m.n, ir_size(m.g, 9), "early");
    const ir_node *after = fixed_layer(&m, 8, before, NULL);
    make_plan(&m, after);

    assert_int_equal(plan_of(&m, before), 0);
    assert_int_equal(plan_of(&m, after), 1);
    for (uint32_t i = 0; i < 2; i++) {
        format_range checks = plan_at(&m, i)->checks;
        const format_check *last =
            &ROWS(&m, FORMAT_CHECKS, format_check)[checks.first + checks.count - 1];
        assert_string_equal(ROWS(&m, FORMAT_STRINGS, char) + last->message, i ? "late" : "early");
    }
    arena_free(m.arena);
}

TEST(a_loop_body_computes_only_the_sizes_that_vary)
{
    model m = new_model();
    const ir_region *body = ir_begin_loop(m.g);
    const ir_node *x = ir_carry(m.g, m.input, 0);
    x = layer(&m, expr_mul(m.g->exprs, m.n, m.n), x, NULL);
    x = layer(&m, m.n, x, NULL);
    VEC_PUSH(m.arena, &m.tasks.items[1].dims, expr_mul(m.g->exprs, m.n, body->iteration));
    const ir_node *result;
    ir_end_loop(m.g, m.n, false, &x, 0, &result);
    make_plan(&m, compute(&m, ir_copy(m.g, result), result, NULL));

    const format_loop *loop = ROWS(&m, FORMAT_LOOPS, format_loop);
    assert_int_equal(COUNT(&m, FORMAT_PLANS, format_plan), 2);
    assert_int_equal(plan_at(&m, loop->body)->instructions.count, 1);
    assert_int_equal(loop->repeat.count, 1);
    assert_int_equal(ROWS(&m, FORMAT_MOVES, format_move)[loop->repeat.first].kind,
                     FORMAT_MOVE_SWAP);
    arena_free(m.arena);
}

TEST(a_size_that_nothing_sets_is_refused)
{
    model m = new_model();
    ir_add_output(m.g, "y", layer(&m, ir_named_dim(m.g, "orphan"), NULL, NULL));
    ASSERT_FAILS(plan(tables_new(m.arena), m.g, &(premises){0}, m.tasks.items, m.tasks.count),
                 WEIR_INVALID_ARGUMENT, "\"orphan\"");
    arena_free(m.arena);
}

/* ---- Isolation ---------------------------------------------------------------------------- */

static size_t copies_added(ir_graph *g)
{
    size_t before = g->nodes.count;
    isolate(g);
    ASSERT_OK(ir_verify(g));
    return g->nodes.count - before;
}

TEST(only_outputs_without_memory_of_their_own_are_copied)
{
    model m = new_model();
    ir_graph *g = m.g;
    const ir_node *sum = ir_binary(g, IR_ADD, m.input, m.input);
    const ir_node *square = ir_binary(g, IR_MUL, sum, sum);
    const ir_node *column = ir_reshape(g, square, 2, (const expr *[]){m.n, ir_size(g, 1)});
    const ir_node *values[] = {sum, column, square, sum, m.input, ir_scalar(g, WEIR_F32, 1)};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        ir_add_output(g, "y", values[i]);
    assert_int_equal(copies_added(g), 4);
    assert_ptr_equal(g->outputs.items[0].value, sum);
    assert_ptr_equal(g->outputs.items[1].value, column);
    arena_free(m.arena);
}

TEST(a_loop_copies_only_what_it_changes_and_does_not_compute)
{
    model m = new_model();
    ir_graph *g = m.g;
    const ir_node *outer = ir_binary(g, IR_ADD, m.input, m.input), *carried[5], *results[7];
    ir_begin_loop(g);
    for (size_t i = 0; i < COUNT_OF(carried); i++)
        carried[i] = ir_carry(g, m.input, 0);
    const ir_node *sum = ir_binary(g, IR_ADD, carried[0], carried[1]);
    ir_end_loop(g, m.n, false,
                (const ir_node *[]){sum, sum, carried[2], m.input, outer, sum, carried[0]}, 2,
                results);
    ir_add_output(g, "y", ir_binary(g, IR_MUL, results[0], results[1]));
    assert_int_equal(copies_added(g), 2); /* the second `sum`, and `outer` */
    arena_free(m.arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buffers_that_may_be_live_at_once_never_overlap),
        cmocka_unit_test(many_writers_and_many_readers_need_few_edges),
        cmocka_unit_test(a_chain_takes_two_slots_and_three_with_residuals),
        cmocka_unit_test(two_fixed_buffers_share_the_memory_of_a_larger_one),
        cmocka_unit_test(side_inputs_are_computed_when_needed),
        cmocka_unit_test(sharing_memory_leaves_long_towers_parallel),
        cmocka_unit_test(huge_plans_have_small_arenas_and_few_edges),
        cmocka_unit_test(a_step_goes_in_the_first_plan_that_knows_its_sizes),
        cmocka_unit_test(a_buffer_that_a_later_plan_reads_is_not_reused),
        cmocka_unit_test(all_that_follows_a_checked_size_waits_for_the_check),
        cmocka_unit_test(a_loop_body_computes_only_the_sizes_that_vary),
        cmocka_unit_test(a_size_that_nothing_sets_is_refused),
        cmocka_unit_test(only_outputs_without_memory_of_their_own_are_copied),
        cmocka_unit_test(a_loop_copies_only_what_it_changes_and_does_not_compute),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
