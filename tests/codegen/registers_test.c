/* The inner loops of products keep their vectors in registers, whichever CPU runs the tests. */
#include "codegen/cpu/machine_code.h"
#include "codegen/pipeline.h"
#include "tests/codegen/host_targets.h"
#include "tests/ir/parse_graph.h"

enum { FEWEST_MULTIPLY_ADDS = 32 };

typedef struct {
    const char *multiply_add;
    const char *stack, *vector; /* a line with both is a spill */
    int least_eighths; /* of a tile that are multiply-adds: x86 loads each left element alone */
} dialect;

static const dialect X86_64 = {"\tvfmadd", "(%rsp", "mm", 4};
static const dialect AARCH64 = {"\tfmla", "[sp", "", 5};

typedef struct {
    int length, multiply_adds, spills;
} loop_counts;

/* Returns how many loops without a branch inside are mostly multiply-adds. None may spill. */
static int check_hot_loops(char *assembly, const dialect *d, const char *place)
{
    int hot_loops = 0;
    const char *label = NULL;
    loop_counts loop = {0};
    for (char *rest, *line = strtok_r(assembly, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        if (strstr(line, ".LBB") == line) {
            label = strsep(&line, ":");
            loop = (loop_counts){0};
            continue;
        }
        loop.length++;
        loop.multiply_adds += strstr(line, d->multiply_add) != NULL;
        loop.spills += strstr(line, d->stack) && strstr(line, d->vector);
        const char *destination = strstr(line, ".LBB");
        if (!destination)
            continue;
        if (label && strcmp(destination, label) == 0 &&
            loop.multiply_adds >= FEWEST_MULTIPLY_ADDS && 4 * loop.multiply_adds >= loop.length) {
            if (loop.spills)
                fail_msg("%d of %d instructions spill %s", loop.spills, loop.length, place);
            hot_loops += 8 * loop.multiply_adds >= d->least_eighths * loop.length;
        }
        label = NULL;
    }
    return hot_loops;
}

static void check_product(const char *text, const cpu_target *target)
{
    ir_graph *g = test_parse_graph("%s", text);
    arena *a = arena_new(g->arena);
    compilation c = {
        .arena = a, .source = g, .options = options_or_defaults(NULL), .target = {.cpu = target}};
    scheduled_graph scheduled;
    tables *plan;
    ASSERT_OK(compile_passes(&c));
    ASSERT_OK(compile_plan(&c, &scheduled, &plan));

    buffer assembly = {.arena = a};
    for (size_t i = 0; i < scheduled.kernels.count; i++)
        ASSERT_OK(print_assembly(&assembly, target, &scheduled.kernels.items[i]));
    const char *place = arena_printf(a, "for %s and %s in: %s", target->name, target->tune, text);
    const dialect *d = target->arch == FORMAT_ARCH_AARCH64 ? &AARCH64 : &X86_64;
    if (check_hot_loops(assembly.bytes, d, place) == 0)
        fail_msg("no loop is mostly multiply-adds %s", place);
    weir_graph_free(g);
}

TEST(tiles_stay_in_registers)
{
    static const char *const products[] = {
        "input a: f32[m, 64] output y = matmul(a, cast(reshape(iota(4096), [64, 64]), f32))",
        "input a: f32[m, 64] output y = matmul(a, cast(reshape(iota(768), [64, 12]), f32))",
        "input a: f32[m, 2048] output y = matmul(a, cast(reshape(iota(262144), [2048, 128]), f32))",
        "input a: f32[m, k], b: f32[k, n] output y = tanh(matmul(a, b))",
        ("input a: f32[1, h, w, 32] output y = conv(a, cast(reshape(iota(18432), [3, 3, 32, 64]), "
         "f32), stride = [2, 2], low = [1, 1])"),
    };
    static const char *const cpus[][2] = {
        {"x86-64-v3", "generic"}, {"x86-64-v3", "skylake"},        {"x86-64-v3", "znver3"},
        {"x86-64-v4", "generic"}, {"x86-64-v4", "sapphirerapids"}, {"x86-64-v4", "znver4"},
        {"aarch64", "generic"},
    };
    for (size_t i = 0; i < COUNT_OF(cpus); i++) {
        cpu_target target = named_target(cpus[i][0]);
        target.tune = cpus[i][1];
        for (size_t j = 0; j < COUNT_OF(products); j++)
            check_product(products[j], &target);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(tiles_stay_in_registers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
