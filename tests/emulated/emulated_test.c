/* Compiles here, and runs under QEMU on CPUs that this machine does not have.
 *
 * usage: emulated_test X86_64_RUNNER AARCH64_RUNNER [FIRST_SEED COUNT], with absolute paths. */
#include "runtime/base/file.h"
#include "tests/emulated/tensor_stream.h"
#include "tests/ir/parse_graph.h"
#include "tests/ir/random_graph.h"
#include "tests/runtime/folder.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weir/compile.h>

enum { SIZE_VARIANTS = 3 };

static const char *x86_64_runner, *aarch64_runner;
static uint64_t first_seed = 1000, seed_count = 60;

typedef struct {
    bool is_aarch64;
    const char *cpu;
    int page_bytes;
} machine;

static const machine nehalem = {false, "Nehalem", 4096}, haswell = {false, "Haswell", 4096},
                     haswell_without_fma = {false, "Haswell,-fma", 4096},
                     haswell_without_xsave = {false, "Haswell,-xsave", 4096},
                     first_x86_64 = {false, "qemu64,-sse3", 4096},
                     first_aarch64 = {true, "cortex-a53", 4096},
                     large_pages = {true, "neoverse-n1", 65536};

static FILE *open_stream(const char *path, const char *mode)
{
    FILE *stream = fopen(path, mode);
    if (!stream)
        abort();
    return stream;
}

static void compile(const ir_graph *g, const char *targets)
{
    weir_options *options;
    ASSERT_OK(weir_options_create(&options));
    ASSERT_OK(weir_options_set_target(options, targets));
    ASSERT_OK(weir_compile_to_file(g, options, "model.weir"));
    weir_options_free(options);
}

/* Runs model.weir on the file "inputs", which leaves "outputs" or an error with what was said. */
static weir_status emulate(const machine *m, int run_count)
{
    char runs[16], page_bytes[16];
    snprintf(runs, sizeof runs, "%d", run_count);
    snprintf(page_bytes, sizeof page_bytes, "%d", m->page_bytes);
    const char *command[] = {m->is_aarch64 ? "qemu-aarch64" : "qemu-x86_64",
                             "-L",
                             m->is_aarch64 ? "/usr/aarch64-linux-gnu" : "/nonexistent",
                             "-cpu",
                             m->cpu,
                             "-p",
                             page_bytes,
                             m->is_aarch64 ? aarch64_runner : x86_64_runner,
                             "model.weir",
                             runs,
                             NULL};
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, 0, "inputs", O_RDONLY | O_CREAT, 0600);
    posix_spawn_file_actions_addopen(&files, 1, "outputs", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_addopen(&files, 2, "errors", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    pid_t child;
    int end;
    assert_int_equal(posix_spawnp(&child, command[0], &files, NULL, (char **)command, environ), 0);
    posix_spawn_file_actions_destroy(&files);
    assert_int_equal(waitpid(child, &end, 0), child);
    if (end == 0)
        return NULL;

    mapping errors;
    ASSERT_OK(mapping_open("errors", &errors));
    char text[1024];
    snprintf(text, sizeof text, "on %s: %.*s", m->cpu, (int)errors.size,
             errors.size ? (char *)errors.bytes : "");
    mapping_close(&errors);
    return status_verbatim(WIFEXITED(end) ? WEIR_UNSUPPORTED : WEIR_INTERNAL, text);
}

/* ---- Choosing a target -------------------------------------------------------------------- */

/* 0 if each product is rounded before it is added, and 2^-24 with fused multiply-adds. */
static ir_graph *fusion_detector(void)
{
    static const float x[] = {1, 1 + 0x1p-12f};
    weir_tensor *input;
    ASSERT_OK(weir_tensor_wrap(WEIR_F32, 2, (int64_t[]){1, 2}, (void *)x, &input));
    FILE *inputs = open_stream("inputs", "we");
    stream_write(inputs, input);
    assert_int_equal(fclose(inputs), 0);
    weir_tensor_release(input);
    return test_parse_graph("input x: f32[rows, 2] output y = matmul(x, f32[2, 2](%s, %s, %s, %s))",
                            "-1.00048828125", "-1.00048828125", "1.000244140625", "1.000244140625");
}

static float first_output(void)
{
    FILE *outputs = open_stream("outputs", "re");
    weir_tensor *y = stream_read(outputs);
    fclose(outputs);
    assert_non_null(y);
    float value = *(const float *)weir_tensor_data(y);
    weir_tensor_release(y);
    return value;
}

TEST(each_cpu_takes_the_best_target_that_it_runs)
{
    static const struct {
        const machine *machine;
        float answer;
    } cases[] = {{&first_x86_64, 0},          {&nehalem, 0},        {&haswell_without_fma, 0},
                 {&haswell_without_xsave, 0}, {&haswell, 0x1p-24f}, {&first_aarch64, 0x1p-24f},
                 {&large_pages, 0x1p-24f}};
    ir_graph *g = fusion_detector();
    compile(g, "aarch64,x86-64,x86-64-v3,x86-64-v4");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ASSERT_OK(emulate(cases[i].machine, 1));
        if (first_output() != cases[i].answer)
            fail_msg("%s gave %a", cases[i].machine->cpu, first_output());
    }
    weir_graph_free(g);
}

TEST(a_cpu_that_runs_no_target_says_why)
{
    static const struct {
        const machine *machine;
        const char *targets, *words;
    } cases[] = {
        {&nehalem, "x86-64-v3", "x86-64-v3 needs AVX2\n  compile the model with x86-64 among"},
        {&haswell, "x86-64-v4", "x86-64-v4 needs AVX-512\n  compile the model with x86-64-v3 "},
        {&nehalem, "aarch64,x86-64-v4", "needs AVX-512, and aarch64 needs a CPU of another"},
        {&first_aarch64, "x86-64", "another architecture\n  compile the model with aarch64 "},
    };
    ir_graph *g = fusion_detector();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        compile(g, cases[i].targets);
        ASSERT_FAILS(emulate(cases[i].machine, 1), WEIR_UNSUPPORTED, cases[i].words);
    }
    weir_graph_free(g);
}

/* ---- Random graphs ------------------------------------------------------------------------ */

static weir_status compare_next(FILE *stream, const random_case *c)
{
    weir_tensor *outputs[RANDOM_MAX_OUTPUTS] = {0};
    for (size_t i = 0; i < c->output_count; i++) {
        outputs[i] = stream_read(stream);
        assert_non_null(outputs[i]);
    }
    weir_status status = random_case_compare(c, outputs);
    for (size_t i = 0; i < c->output_count; i++)
        weir_tensor_release(outputs[i]);
    return status;
}

/* Odd seeds have symbolic sizes, and even seeds fixed ones. */
static weir_status check_graph(random_graph *r, uint64_t seed, const machine *m)
{
    int case_count = seed % 2 ? SIZE_VARIANTS : 1;
    compile(seed % 2 ? random_graph_symbolic(r) : random_graph_case(r, 0)->fixed,
            m->is_aarch64 ? "aarch64" : "x86-64");
    FILE *stream = open_stream("inputs", "we");
    for (int i = 0; i < case_count; i++) {
        const random_case *c = random_graph_case(r, i);
        for (size_t input = 0; input < c->input_count; input++)
            stream_write(stream, c->inputs[input]);
    }
    assert_int_equal(fclose(stream), 0);
    TRY(emulate(m, case_count));

    weir_status status = NULL;
    stream = open_stream("outputs", "re");
    for (int i = 0; i < case_count && !status; i++)
        status = compare_next(stream, random_graph_case(r, i));
    fclose(stream);
    return status;
}

static void check_seeds(const machine *m, uint64_t count)
{
    size_t failures = 0;
    for (uint64_t seed = first_seed; seed < first_seed + count; seed++) {
        random_graph *r = random_graph_new(seed);
        weir_status status = check_graph(r, seed, m);
        if (status)
            print_error("seed %llu: %s\n", (unsigned long long)seed, weir_status_message(status));
        failures += status != NULL;
        weir_status_free(status);
        random_graph_free(r);
    }
    assert_int_equal(failures, 0);
}

TEST(random_graphs_match_the_evaluator_on_aarch64)
{
    check_seeds(&first_aarch64, seed_count);
}

TEST(baseline_code_needs_nothing_beyond_sse2)
{
    check_seeds(&first_x86_64, seed_count / 6);
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 5) {
        fputs("usage: emulated_test X86_64_RUNNER AARCH64_RUNNER [FIRST_SEED COUNT]\n", stderr);
        return 2;
    }
    x86_64_runner = argv[1];
    aarch64_runner = argv[2];
    if (argc == 5) {
        first_seed = strtoull(argv[3], NULL, 10);
        seed_count = strtoull(argv[4], NULL, 10);
    }
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(each_cpu_takes_the_best_target_that_it_runs),
        TEST_IN_FOLDER(a_cpu_that_runs_no_target_says_why),
        TEST_IN_FOLDER(random_graphs_match_the_evaluator_on_aarch64),
        TEST_IN_FOLDER(baseline_code_needs_nothing_beyond_sse2),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
