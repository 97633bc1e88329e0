/* Checks targets, the quality of hot loops, and that images are repeatable. */
#include "codegen/math.h"
#include "runtime/program.h"
#include "tests/codegen/kernel_runner.h"

#include <pthread.h>

enum { MAX_ROWS = 6, MAX_VECTORS = 4, UNROLL = 4 };

/* The target's register tile: a dims[1] by dims[0] matrix in buffer 0, times a packed panel in
 * buffer 1. Rows past the end repeat the last. */
static kir_kernel register_tile(arena *a, const cpu_target *target)
{
    int64_t rows = target->tile_rows, vectors = target->tile_vectors;
    int lanes = target->vector_bytes / 4;
    kir_type vector = kir_vector(WEIR_F32, lanes);
    kir_builder builder, *k = &builder;
    kir_begin(k, a, "tile");
    kir_value depth = kir_argument(k, KIR_DIM, 0);
    kir_value last_row = kir_with(k, IR_SUB, kir_argument(k, KIR_DIM, 1), 1);
    kir_value first_row = kir_with(k, IR_MUL, for_each_tile(k, 1), (double)rows);
    kir_value starts[MAX_ROWS], sums[MAX_ROWS * MAX_VECTORS];
    for (int r = 0; r < rows; r++) {
        kir_value row = kir_binary(k, IR_MIN, kir_with(k, IR_ADD, first_row, r), last_row);
        kir_value offset = kir_binary(k, IR_MUL, row, depth);
        starts[r] = kir_advance(k, kir_argument(k, KIR_BUFFER, 0), offset, 4);
    }
    for (int i = 0; i < rows * vectors; i++)
        sums[i] = kir_variable(k, kir_number(k, vector, 0));

    kir_value step = kir_for(k, kir_i64(k, 0), depth, UNROLL);
    kir_value panel = kir_advance(k, kir_argument(k, KIR_BUFFER, 1), step, vectors * lanes * 4);
    for (int u = 0; u < UNROLL; u++) {
        kir_value right[MAX_VECTORS];
        for (int v = 0; v < vectors; v++) {
            kir_value at = kir_advance(k, panel, kir_i64(k, u * vectors + v), target->vector_bytes);
            right[v] = kir_load(k, vector, at, KIR_NO_VALUE, true);
        }
        for (int r = 0; r < rows; r++) {
            kir_value at = kir_advance(k, kir_advance(k, starts[r], step, 4), kir_i64(k, u), 4);
            kir_value left = kir_load(k, kir_vector(WEIR_F32, 1), at, KIR_NO_VALUE, true);
            for (int v = 0; v < vectors; v++) {
                kir_value sum = sums[r * vectors + v];
                kir_set(k, sum, kir_fma(k, left, right[v], kir_get(k, sum)));
            }
        }
    }
    kir_end(k);

    kir_value first = kir_with(k, IR_MUL, first_row, (double)(vectors * lanes));
    for (int i = 0; i < rows * vectors; i++)
        store_elements(k, 2, WEIR_F32, kir_with(k, IR_ADD, first, i * lanes), kir_get(k, sums[i]));
    kir_end(k);
    return k->kernel;
}

/* A map with one unary op, or for IR_MIN a clamp to [0, 6]. */
static kir_kernel map_kernel(arena *a, ir_op op)
{
    kir_builder k;
    kir_begin(&k, a, ir_op_name(op));
    kir_value i = for_each_tile(&k, 8), x = load_elements(&k, 0, WEIR_F32, 8, i);
    if (op == IR_MIN) {
        x = math_binary(&k, IR_MAX, WEIR_F32, x, kir_number(&k, kir_vector(WEIR_F32, 1), 0));
        x = math_binary(&k, IR_MIN, WEIR_F32, x, kir_number(&k, kir_vector(WEIR_F32, 1), 6));
    } else {
        x = math_unary(&k, op, WEIR_F32, x);
    }
    store_elements(&k, 1, WEIR_F32, i, x);
    kir_end(&k);
    return k.kernel;
}

/* The assembly of the kernel's one aligned loop, up to its branch. */
static const char *inner_loop(arena *a, const cpu_target *target, kir_kernel kernel)
{
    buffer text = {.arena = a};
    ASSERT_OK(print_assembly(&text, target, &kernel));
    char *start = strstr(strstr(text.bytes, "kernel:"), ".p2align\t5");
    assert_non_null(start);
    *strstr(start, "\tj") = '\0';
    return start;
}

static int occurrences(const char *text, const char *word)
{
    int count = 0;
    for (; (text = strstr(text, word)); text++)
        count++;
    return count;
}

TEST(a_register_tile_is_only_loads_and_fmas)
{
    static const struct {
        const char *name, *tune, *narrower;
    } cases[] = {
        {"x86-64-v3", "generic", "%xmm"},        {"x86-64-v3", "skylake", "%xmm"},
        {"x86-64-v3", "znver3", "%xmm"},         {"x86-64-v4", "generic", "%ymm"},
        {"x86-64-v4", "skylake-avx512", "%ymm"}, {"x86-64-v4", "sapphirerapids", "%ymm"},
        {"x86-64-v4", "znver4", "%ymm"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cpu_target target = named_target(cases[i].name);
        target.tune = cases[i].tune;
        const char *loop = inner_loop(*state, &target, register_tile(*state, &target));
        int rows = UNROLL * target.tile_rows, loads = UNROLL * target.tile_vectors;
        int fmas = rows * target.tile_vectors;
        if (occurrences(loop, "\tvfmadd") != fmas || occurrences(loop, "\tvbroadcastss") != rows ||
            occurrences(loop, "(%r") < rows + loads ||
            occurrences(loop, "\tv") != fmas + rows + loads ||
            occurrences(loop, "\n") > fmas + rows + loads + 6 || strstr(loop, "(%rsp") ||
            strstr(loop, cases[i].narrower))
            fail_msg("%s tuned for %s:\n%s", target.name, target.tune, loop);
    }
}

TEST(a_register_tile_multiplies)
{
    enum { TILES = 2, DEPTH = 12, MAX_COLUMNS = 64 };
    float left[TILES * MAX_ROWS * DEPTH], right[DEPTH * MAX_COLUMNS];
    float product[TILES * MAX_ROWS * MAX_COLUMNS];
    uint64_t seed = 1, scratch[8];
    for (size_t i = 0; i < COUNT_OF(left); i++)
        left[i] = (float)random_between(&seed, -9, 9);
    for (size_t i = 0; i < COUNT_OF(right); i++)
        right[i] = (float)random_between(&seed, -9, 9);

    cpu_target target;
    for (size_t t = 0; runnable_target(t, &target); t++) {
        kir_kernel kernel = register_tile(*state, &target);
        format_kernel_function *code = *load_kernels(*state, &target, &kernel, 1);
        const int64_t dims[] = {DEPTH, (int64_t)TILES * target.tile_rows};
        assert_int_equal(code((void *[]){left, right, product}, dims, 0, TILES, scratch), 0);
        int columns = target.tile_vectors * target.vector_bytes / 4;
        for (int i = 0; i < TILES * target.tile_rows * columns; i++) {
            float sum = 0;
            for (int j = 0; j < DEPTH; j++)
                sum += left[i / columns * DEPTH + j] * right[j * columns + i % columns];
            assert_true(product[i] == sum);
        }
    }
}

TEST(activations_are_short_and_clamp_in_one_instruction)
{
    static const struct {
        ir_op op;
        int instructions; /* apart from moves */
    } cases[] = {{IR_MIN, 2}, {IR_EXP, 17}, {IR_LOGISTIC, 14}, {IR_TANH, 14}, {IR_ERF, 16}};
    cpu_target target = named_target("x86-64-v3");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *loop = inner_loop(*state, &target, map_kernel(*state, cases[i].op));
        int moves = occurrences(loop, "\tvmov") + occurrences(loop, "\tvbroadcast");
        if (occurrences(loop, "\tv") - moves > cases[i].instructions || !strstr(loop, "vminps") ||
            !strstr(loop, "vmaxps"))
            fail_msg("%s:\n%s", ir_op_name(cases[i].op), loop);
    }
}

TEST(tuning_decides_on_hardware_gathers)
{
    kir_builder k;
    kir_begin(&k, *state, "gather");
    kir_value i = for_each_tile(&k, 8), offsets = load_elements(&k, 0, WEIR_I64, 8, i);
    kir_value table = kir_argument(&k, KIR_BUFFER, 1);
    store_elements(&k, 2, WEIR_F32, i,
                   kir_gather(&k, WEIR_F32, table, offsets, KIR_NO_VALUE, true));
    kir_end(&k);

    cpu_target target = named_target("x86-64-v3");
    target.tune = "skylake";
    assert_non_null(strstr(inner_loop(*state, &target, k.kernel), "vgather"));
    target.tune = "znver3";
    assert_null(strstr(inner_loop(*state, &target, k.kernel), "vgather"));
}

typedef struct compilation {
    int thread_count;
    arena *arena;
    code_image image;
    weir_status status;
    size_t done;
    bool progress_was_orderly;
    pthread_t thread;
} compilation;

static void note_progress(void *context, size_t done, size_t total)
{
    compilation *c = context;
    c->progress_was_orderly &=
        done >= c->done && done <= total && pthread_equal(c->thread, pthread_self());
    c->done = done;
}

static void *compile_maps(void *context)
{
    compilation *c = context;
    c->thread = pthread_self();
    c->progress_was_orderly = true;
    kir_kernel kernels[IR_LOGISTIC - IR_NEG + 1];
    for (size_t i = 0; i < COUNT_OF(kernels); i++)
        kernels[i] = map_kernel(c->arena, (ir_op)(IR_NEG + i));
    cpu_target target = named_target("native");
    code_options options = {c->thread_count, note_progress, c};
    c->status =
        generate_machine_code(c->arena, &target, kernels, COUNT_OF(kernels), &options, &c->image);
    return NULL;
}

TEST(concurrent_compiles_give_the_same_bytes_at_any_thread_count)
{
    compilation runs[] = {{.thread_count = 1}, {.thread_count = 2}, {.thread_count = 100}};
    pthread_t threads[COUNT_OF(runs)];
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        runs[i].arena = arena_new(*state);
        assert_int_equal(pthread_create(&threads[i], NULL, compile_maps, &runs[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        pthread_join(threads[i], NULL);

    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        const code_image *image = &runs[i].image;
        ASSERT_OK(runs[i].status);
        assert_true(runs[i].progress_was_orderly);
        assert_int_equal(runs[i].done, image->kernels.count);
        assert_string_equal(image->kernels.items[0].name, "neg");
        assert_int_equal(image->bytes.size, runs[0].image.bytes.size);
        assert_memory_equal(image->bytes.bytes, runs[0].image.bytes.bytes, image->bytes.size);
    }
}

TEST(what_cannot_be_compiled_is_a_status)
{
    cpu_target target = named_target("x86-64"), changed;
    code_options options = {.thread_count = 1};
    code_image image;
    kir_builder k;
    kir_begin(&k, *state, "odd");
    kir_value zero = kir_i64(&k, 0), x = load_elements(&k, 0, WEIR_F32, 1, zero);
    store_elements(&k, 1, WEIR_F32, zero, kir_libm(&k, IR_LOGISTIC, x, KIR_NO_VALUE));
    ASSERT_FAILS(generate_machine_code(*state, &target, &k.kernel, 1, &options, &image),
                 WEIR_INTERNAL, "\"logisticf\"");

    ASSERT_FAILS(target_find("x86-64-v9", &changed), WEIR_INVALID_ARGUMENT, "x86-64-v9");
    changed = target;
    changed.name = "z80";
    ASSERT_FAILS(generate_machine_code(*state, &changed, &k.kernel, 1, &options, &image),
                 WEIR_INVALID_ARGUMENT, "z80");
    changed = target;
    changed.tune = "z80";
    ASSERT_FAILS(generate_machine_code(*state, &changed, &k.kernel, 1, &options, &image),
                 WEIR_INVALID_ARGUMENT, "z80");

    ASSERT_OK(generate_machine_code(*state, &target, NULL, 0, &options, &image));
    assert_int_equal(image.bytes.size, 0);
}

TEST(native_is_the_best_level_of_the_host)
{
    cpu_target native = named_target("native");
    assert_int_equal(native.features, host_features());
    assert_int_equal(native.extensions, host_extensions());
    assert_int_equal(named_target(native.name).features, native.features);
    assert_true(native.l2_bytes >= 65536);
}

TEST(a_kernel_prints_as_text)
{
    buffer text = {.arena = *state};
    kir_kernel kernel = map_kernel(*state, IR_MIN);
    kir_print(&text, &kernel);
    assert_non_null(strstr(text.bytes, "kernel min\n"
                                       "  %1: i64 = first_tile\n"
                                       "  %2: i64 = end_tile\n"
                                       "  %3: i64 = for %1, %2 step=8\n"
                                       "    %4: pointer = buffer index=0\n"
                                       "    %5: pointer = advance %4, %3 bytes=4\n"
                                       "    %6: f32x8 = load %5 read_only=1\n"));
    assert_non_null(strstr(text.bytes, ": f32x8 = min 0x40c00000, %"));
    assert_non_null(strstr(text.bytes, "\n  end\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(concurrent_compiles_give_the_same_bytes_at_any_thread_count),
        ARENA_TEST(a_register_tile_is_only_loads_and_fmas),
        ARENA_TEST(a_register_tile_multiplies),
        ARENA_TEST(activations_are_short_and_clamp_in_one_instruction),
        ARENA_TEST(tuning_decides_on_hardware_gathers),
        ARENA_TEST(what_cannot_be_compiled_is_a_status),
        ARENA_TEST(native_is_the_best_level_of_the_host),
        ARENA_TEST(a_kernel_prints_as_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
