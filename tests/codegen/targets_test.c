/* Several targets in one executable: choosing, refusing, sharing weights, and how it is mapped. */
#include "codegen/options.h"
#include "runtime/loaded.h"
#include "runtime/program.h"
#include "tests/codegen/host_targets.h"
#include "tests/ir/parse_graph.h"
#include "tests/runtime/assembler.h"
#include "tests/runtime/folder.h"
#include "tests/runtime/stored.h"

#include <errno.h>
#include <fenv.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static const char ALL_TARGETS[] = "x86-64,x86-64-v3,x86-64-v4,aarch64";

enum { WIDTH = 256, WEIGHT_BYTES = WIDTH * WIDTH * 4 };

static weir_options options_for(const char *targets)
{
    weir_options options = {0};
    ASSERT_OK(weir_options_set_target(&options, targets));
    return options;
}

static mapping compile(const ir_graph *g, const char *targets)
{
    weir_options options = options_for(targets);
    mapping bytes;
    ASSERT_OK(compile_to_bytes(g, &options, &bytes));
    return bytes;
}

/* Two products, whose weights are equal but are computed in different ways. */
static ir_graph *two_layers(void)
{
    return test_parse_graph("input x: f32[rows, 256]\n"
                            "count = reshape(iota(65536), [256, 256])\n"
                            "first = cast(add(count, count), f32)\n"
                            "second = mul(cast(count, f32), 2)\n"
                            "output y = matmul(abs(matmul(x, first)), second)");
}

TEST(a_list_of_targets_is_put_in_order)
{
    static const struct {
        const char *names, *ordered;
    } cases[] = {
        {"aarch64", "aarch64 "},
        {"x86-64,x86-64", "x86-64 "},
        {"aarch64,x86-64,x86-64-v4,x86-64-v3", "x86-64-v4 x86-64-v3 x86-64 aarch64 "},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        target_list list = options_for(cases[i].names).targets;
        char text[64] = "", *end = text;
        for (size_t j = 0; j < list.count; j++)
            end = stpcpy(stpcpy(end, list.items[j].name), " ");
        assert_string_equal(text, cases[i].ordered);
    }

    cpu_target native = target_native();
    char names[64];
    snprintf(names, sizeof names, "%s,native,%s", native.name, native.name);
    target_list list = options_for(names).targets;
    assert_int_equal(list.count, 1);
    assert_string_equal(list.items[0].tune, native.tune);
}

TEST(gpu_architectures_share_one_variant_that_comes_first)
{
    target_list list = options_for("aarch64,sm_120,sm_80,sm_90,sm_80").targets;
    assert_int_equal(target_list_variant_count(&list), 2);
    const cuda_target *cuda = target_list_variant(&list, 0).cuda;
    assert_int_equal(cuda->count, 3);
    assert_memory_equal(cuda->architectures, ((uint32_t[]){80, 90, 120}), 3 * sizeof(uint32_t));
    assert_string_equal(target_list_variant(&list, 1).cpu->name, "aarch64");

    ASSERT_FAILS(target_list_parse("sm_75", &list), WEIR_UNSUPPORTED, "needs sm_80 or later");
    static const char *const malformed[] = {"sm_", "sm_9x", "sm_90a", "sm_1000", "sm", "sm_-90"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        ASSERT_FAILS(target_list_parse(malformed[i], &list), WEIR_INVALID_ARGUMENT,
                     "such as sm_90");
}

TEST(a_missing_nvrtc_is_named)
{
    ir_graph *g = two_layers();
    weir_options options = options_for("sm_90");
    mapping bytes;
    setenv("WEIR_NVRTC", "absent/libnvrtc.so", 1);
    ASSERT_FAILS(compile_to_bytes(g, &options, &bytes), WEIR_UNSUPPORTED, "absent/libnvrtc.so");
    setenv("WEIR_NVRTC", "libm.so.6", 1);
    ASSERT_FAILS(compile_to_bytes(g, &options, &bytes), WEIR_UNSUPPORTED, "has no nvrtcVersion");
    unsetenv("WEIR_NVRTC");
    weir_graph_free(g);
}

TEST(a_bad_list_is_refused_and_changes_nothing)
{
    static const char *const cases[][2] = {{"", "\"\""},
                                           {"aarch64,", "\"\""},
                                           {"x86-64,arm64,aarch64", "\"arm64\""},
                                           {"x86-64, aarch64", "\" aarch64\""},
                                           {"x86-64-v", "\"x86-64-v\""}};
    weir_options options = options_for("x86-64-v4");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_FAILS(weir_options_set_target(&options, cases[i][0]), WEIR_INVALID_ARGUMENT,
                     cases[i][1]);
    assert_int_equal(options.targets.count, 1);
    assert_string_equal(options.targets.items[0].name, "x86-64-v4");
}

TEST(a_foreign_target_compiles_to_a_file_but_not_to_a_program)
{
    ir_graph *g = two_layers();
    weir_options options = options_for(host_arch() == FORMAT_ARCH_X86_64 ? "aarch64" : "x86-64");
    weir_program *program;
    ASSERT_FAILS(weir_compile(g, &options, &program), WEIR_UNSUPPORTED, "another architecture");
    ASSERT_OK(weir_compile_to_file(g, &options, "a.weir"));
    ASSERT_FAILS(weir_program_load("a.weir", &program), WEIR_UNSUPPORTED, "another architecture");
    weir_graph_free(g);
}

TEST(equal_weights_are_stored_once_for_all_targets_that_pack_alike)
{
    static const struct {
        const char *targets;
        size_t copies;
    } cases[] = {{"x86-64-v3", 1}, {"x86-64,x86-64-v3,aarch64", 1}, {ALL_TARGETS, 2}};
    ir_graph *g = two_layers();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        mapping bytes = compile(g, cases[i].targets);
        assert_int_equal(bytes.size / WEIGHT_BYTES, cases[i].copies);
        mapping_close(&bytes);
    }
    weir_graph_free(g);
}

static weir_tensor *run_two_layers(mapping bytes)
{
    float x[WIDTH];
    for (int i = 0; i < WIDTH; i++)
        x[i] = (float)(i % 7 - 3);
    weir_program *program;
    weir_tensor *input, *output = NULL;
    ASSERT_OK(program_from_bytes(bytes, &program));
    ASSERT_OK(weir_tensor_wrap(WEIR_F32, 2, (int64_t[]){1, WIDTH}, x, &input));
    ASSERT_OK(weir_call(NULL, program, &input, 1, &output, 1));
    weir_tensor_release(input);
    weir_program_release(program);
    return output;
}

TEST(a_target_gives_the_same_bits_alone_and_after_others)
{
    ir_graph *g = two_layers();
    weir_tensor *alone = run_two_layers(compile(g, target_native().name));
    weir_tensor *among = run_two_layers(compile(g, ALL_TARGETS));
    assert_memory_equal(weir_tensor_data(alone), weir_tensor_data(among), sizeof(float[WIDTH]));
    weir_tensor_release(alone);
    weir_tensor_release(among);
    weir_graph_free(g);
}

static mapping compile_inexact_constants(void)
{
    ir_graph *g = test_parse_graph("input x: f32[1000]\n"
                                   "thirds = div(cast(iota(1000), f32), 3)\n"
                                   "output y = mul(add(x, thirds), 0.7), z = div(f32(1), 3)");
    mapping bytes = compile(g, "native");
    weir_graph_free(g);
    return bytes;
}

TEST(the_callers_rounding_mode_is_kept_and_changes_no_byte)
{
    mapping usual = compile_inexact_constants();
    fesetround(FE_DOWNWARD);
    mapping rounded_down = compile_inexact_constants();
    int afterwards = fegetround();
    fesetround(FE_TONEAREST);
    assert_int_equal(afterwards, FE_DOWNWARD);
    assert_int_equal(usual.size, rounded_down.size);
    assert_true(memcmp(usual.bytes, rounded_down.bytes, usual.size) == 0);
    mapping_close(&usual);
    mapping_close(&rounded_down);
}

TEST(the_stored_text_compiles_for_every_target_and_the_best_is_loaded)
{
    mapping text;
    ir_graph *g;
    ASSERT_OK(mapping_open("tests/runtime/stored/version1.txt", &text));
    ASSERT_OK(weir_graph_parse(text.bytes, text.size, &g));
    weir_program *program;
    ASSERT_OK(program_from_bytes(compile(g, ALL_TARGETS), &program));
    assert_string_equal(program->e.variant->name, target_native().name);
    stored_check_version1(program);
    weir_graph_free(g);
    mapping_close(&text);
}

/* ---- Mappings ----------------------------------------------------------------------------- */

/* The line of /proc/self/maps that holds `address` must have these permissions and this ending. */
static void expect_mapping(const void *address, const char *permissions, const char *ending)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[4096] = "", *cursor = line;
    bool holds = false;
    while (maps && !holds && fgets(line, sizeof line, maps)) {
        uintptr_t start = strtoull(line, &cursor, 16), end = strtoull(cursor + 1, &cursor, 16);
        holds = start <= (uintptr_t)address && (uintptr_t)address < end;
    }
    assert_true(maps && fclose(maps) == 0 && holds);
    assert_memory_equal(cursor + 1, permissions, strlen(permissions));
    assert_string_equal(line + strlen(line) - strlen(ending), ending);
}

/* From now on, the kernel refuses this thread and its children any such mapping. */
static void forbid_writable_code(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, PROT_WRITE | PROT_EXEC),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PROT_WRITE | PROT_EXEC, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT_OF(rules), rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        skip();
    assert_ptr_equal(mmap(NULL, 1, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                     MAP_FAILED);
}

TEST(weights_are_mapped_from_the_file_and_code_is_never_writable)
{
    forbid_writable_code();
    ir_graph *g = two_layers();
    weir_tensor_release(run_two_layers(compile(g, "native")));
    ASSERT_OK(weir_compile_to_file(g, NULL, "a.weir"));
    weir_program *program;
    ASSERT_OK(weir_program_load("a.weir", &program));
    expect_mapping(program->e.constants, "r--", "/a.weir\n");
    expect_mapping(program->code.bytes, "r-x", "\n");
    weir_program_release(program);
    weir_graph_free(g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_of_targets_is_put_in_order),
        cmocka_unit_test(gpu_architectures_share_one_variant_that_comes_first),
        cmocka_unit_test(a_missing_nvrtc_is_named),
        cmocka_unit_test(a_bad_list_is_refused_and_changes_nothing),
        TEST_IN_FOLDER(a_foreign_target_compiles_to_a_file_but_not_to_a_program),
        cmocka_unit_test(equal_weights_are_stored_once_for_all_targets_that_pack_alike),
        cmocka_unit_test(a_target_gives_the_same_bits_alone_and_after_others),
        cmocka_unit_test(the_callers_rounding_mode_is_kept_and_changes_no_byte),
        cmocka_unit_test(the_stored_text_compiles_for_every_target_and_the_best_is_loaded),
        TEST_IN_FOLDER(weights_are_mapped_from_the_file_and_code_is_never_writable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
