/* CPU features, CPU counts and imports. */
#include "runtime/format.h"
#include "runtime/host.h"
#include "runtime/program.h"
#include "tests/runtime/folder.h"
#include "tests/runtime/test.h"

#include <dlfcn.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>

#define V2_MOUNT "30 20 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw\n"
#define V1_MOUNTS                                         \
    "31 20 0:27 / /cg/set rw - cgroup cgroup rw,cpuset\n" \
    "32 20 0:28 / /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"

TEST(the_quota_is_the_tightest_of_the_enclosing_groups)
{
    static const struct {
        const char *why;
        int cpus;
        const char *groups, *mounts, *files[4][2];
    } cases[] = {
        {"no limit", INT_MAX, "0::/\n", V2_MOUNT, {{"cg/cpu.max", "max 100000\n"}}},
        {"a fraction rounds up", 2, "0::/\n", V2_MOUNT, {{"cg/cpu.max", "150000 100000\n"}}},
        {"less than one CPU", 1, "0::/\n", V2_MOUNT, {{"cg/cpu.max", "1000 100000\n"}}},
        {"a parent is tighter",
         3,
         "0::/a/b/c\n",
         V2_MOUNT,
         {{"cg/a/cpu.max", "30 10\n"}, {"cg/a/b/cpu.max", "80 10\n"}, {"cg/z/cpu.max", "1 10\n"}}},
        {"a child is tighter",
         2,
         "0::/a/b:c\n",
         V2_MOUNT,
         {{"cg/a/cpu.max", "30 10\n"}, {"cg/a/b:c/cpu.max", "20 10\n"}}},
        {"version 1, beside cpuset",
         4,
         "3:cpuset:/\n2:cpuacct,cpu:/a/b\n0::/\n",
         V1_MOUNTS,
         {{"cg/cpu/a/cpu.cfs_quota_us", "200000\n"},
          {"cg/cpu/a/cpu.cfs_period_us", "50000\n"},
          {"cg/cpu/a/b/cpu.cfs_quota_us", "-1\n"},
          {"cg/cpu/a/b/cpu.cfs_period_us", "50000\n"}}},
        {"a container sees only its own part, at a path with a space",
         5,
         "0::/docker/x/job\n",
         "30 20 0:26 /docker/x /c\\040g rw - cgroup2 cgroup2 rw\n",
         {{"c g/job/cpu.max", "50 10\n"}}},
        {"a mount of another group",
         INT_MAX,
         "0::/docker/xy\n",
         "30 20 0:26 /docker/x /cg rw - cgroup2 cgroup2 rw\n",
         {{"cg/cpu.max", "50 10\n"}}},
        {"nonsense", INT_MAX, "\n0\n0::/\n", " - cgroup2 \n" V2_MOUNT, {{"cg/cpu.max", "5 0"}}},
    };
    assert_int_equal(host_cpu_quota("absent"), INT_MAX);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char root[32], path[128];
        snprintf(root, sizeof root, "root%zu", i);
        const char *files[6][2] = {{"proc/self/cgroup", cases[i].groups},
                                   {"proc/self/mountinfo", cases[i].mounts}};
        memcpy((void *)&files[2], (const void *)cases[i].files, sizeof cases[i].files);
        for (size_t j = 0; j < COUNT_OF(files) && files[j][0]; j++) {
            snprintf(path, sizeof path, "%s/%s", root, files[j][0]);
            folder_write(path, files[j][1], strlen(files[j][1]));
        }
        if (host_cpu_quota(root) != cases[i].cpus)
            fail_msg("%s: %d CPUs", cases[i].why, host_cpu_quota(root));
    }
}

TEST(the_thread_count_follows_the_affinity_mask)
{
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    assert_int_equal(host_thread_count(), min_i64(CPU_COUNT(&all), host_cpu_quota("")));
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(host_thread_count(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
}

TEST(features_agree_with_the_c_compiler)
{
#ifdef __x86_64__
    uint64_t expected = (__builtin_cpu_supports("x86-64-v3") ? FORMAT_FEATURE_X86_64_V3 : 0) |
                        (__builtin_cpu_supports("x86-64-v4") ? FORMAT_FEATURE_X86_64_V4 : 0);
    uint64_t extensions = host_extensions();
    assert_int_equal(!(extensions & FORMAT_FEATURE_AVX512_VNNI),
                     !__builtin_cpu_supports("avx512vnni"));
    assert_int_equal(!(extensions & FORMAT_FEATURE_AVX_VNNI), !__builtin_cpu_supports("avxvnni"));
    assert_int_equal(!(extensions & FORMAT_FEATURE_AVX512_BF16),
                     !__builtin_cpu_supports("avx512bf16"));
#else
    uint64_t expected = 0;
#endif
    assert_int_equal(host_features(), expected);
}

TEST(imports_are_the_c_library_functions_of_their_names)
{
    static const char *const names[] = {"exp",   "log",       "log1p",     "sin",  "cos",  "atan2",
                                        "tanh",  "erf",       "pow",       "fmod", "rint", "sqrt",
                                        "floor", "roundeven", "nearbyint", "trunc"};
    for (size_t i = 0; i < 2 * COUNT_OF(names); i++) {
        char name[16];
        snprintf(name, sizeof name, "%s%s", names[i / 2], i % 2 ? "f" : "");
        assert_non_null(runtime_import(name));
        assert_ptr_equal(runtime_import(name), dlsym(RTLD_DEFAULT, name));
    }
    assert_true(runtime_import("memcpy") && runtime_import("memmove") && runtime_import("memset"));
    assert_null(runtime_import("puts"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(the_quota_is_the_tightest_of_the_enclosing_groups),
        cmocka_unit_test(the_thread_count_follows_the_affinity_mask),
        cmocka_unit_test(features_agree_with_the_c_compiler),
        cmocka_unit_test(imports_are_the_c_library_functions_of_their_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
