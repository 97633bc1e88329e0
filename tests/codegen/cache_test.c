/* The disk cache: what hits and what misses, and what happens when the disk lets it down. */
#include "codegen/cache.h"

#include "codegen/compile.h"
#include "tests/ir/parse_graph.h"
#include "tests/ir/random_graph.h"
#include "tests/runtime/folder.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define SOME_KEY "0123456789abcdef0123456789abcdef"

enum { TABLE_LENGTH = 100000 }; /* of i32s: two entries fit in a mebibyte, but not three */

/* ---- Keys --------------------------------------------------------------------------------- */

static cache_key key_of(const weir_graph *g, const weir_options *options)
{
    cache_key key;
    ASSERT_OK(cache_key_compute(g, options_or_defaults(options), &key));
    return key;
}

static void assert_distinct(const cache_key *keys, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < i; j++)
            if (strcmp(keys[i].digits, keys[j].digits) == 0)
                fail_msg("cases %zu and %zu have the same key", j, i);
}

TEST(graphs_that_differ_in_any_one_way_have_different_keys)
{
    static const char *const bodies[] = {
        "output y = add(x, 1)",
        "output z = add(x, 1)",
        "output y = add(x, 2)",
        "output y = sub(x, 1)",
        "origin \"other\" output y = add(x, 1)",
        "v = add(x, 1) output y = x",
        "v = add(x, 1) output y = v, y = v",
        "input u: f32[m] output y = x",
        "input u: f32[k] output y = x",
        "input v: f32[m] output y = x",
        "input u: f64[m] output y = x",
        "check n <= 8 \"a\" output y = x",
        "check n <= 9 \"a\" output y = x",
        "check n == 8 \"a\" output y = x",
        "check n <= 8 \"b\" output y = x",
        "output y = iota(2 * n + 1)",
        "output y = iota(3 * n + 1)",
        "output y = iota(2 * n + 2)",
        "output y = iota(bind(count, 0, 5))",
        "output y = iota(bind(count, 0, 6))",
        "output y = reduce(x, add, [0])",
        "output y = reduce(x, add, [1])",
        "output y = reduce(x, max, [1])",
        "output y = argreduce(x, max, 1)",
        "output y = argreduce(x, max, 1, last)",
        "y = if flag { yield neg(x) } else { yield x } output y",
        "y = if flag { yield x } else { yield neg(x) } output y",
        "v = neg(x) y = if flag { yield v } else { yield x } output y",
        "v, w = loop i < n carry a = x carry b = x { yield neg(a), b } output v",
        "v, w = loop i < n carry a = x carry b = x { yield neg(a), b } output v = w",
        "v, w = loop i < n carry go = flag carry a = x { yield go, neg(a) } output w",
        "v, w = loop i < n while go = flag carry a = x { yield go, neg(a) } output w",
    };
    cache_key keys[COUNT_OF(bodies)];
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        ir_graph *g = test_parse_graph("origin none input x: f32[n, n], flag: bool, count: i64 %s",
                                       bodies[i]);
        keys[i] = key_of(g, NULL);
        weir_graph_free(g);
    }
    assert_distinct(keys, COUNT_OF(keys));
}

TEST(a_graph_has_the_same_key_wherever_it_lies_in_memory)
{
    cache_key keys[100];
    for (size_t seed = 0; seed < COUNT_OF(keys); seed++) {
        random_graph *first = random_graph_new(seed), *second = random_graph_new(seed);
        keys[seed] = key_of(random_graph_symbolic(first), NULL);
        assert_string_equal(keys[seed].digits, key_of(random_graph_symbolic(second), NULL).digits);
        random_graph_free(first);
        random_graph_free(second);
    }
    assert_distinct(keys, COUNT_OF(keys));
}

TEST(every_part_of_a_weight_counts_and_the_number_of_threads_does_not)
{
    enum { SIZE = (9 << 20) + 3 };
    uint8_t *zeros = calloc(SIZE, 1);
    weir_graph *g;
    ASSERT_OK(weir_graph_create(&g));
    weir_output(g, "y", weir_constant(g, WEIR_U8, 1, (int64_t[]){SIZE}, zeros));
    uint8_t *weight = (uint8_t *)g->outputs.items[0].value->data;

    static const size_t places[] = {0, (2 << 20) - 1, 2 << 20, 4 << 20, SIZE - 1};
    cache_key keys[COUNT_OF(places) + 1] = {key_of(g, &(weir_options){.thread_count = 1})};
    assert_string_equal(keys[0].digits, key_of(g, &(weir_options){.thread_count = 3}).digits);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        weight[places[i]] = 1;
        keys[i + 1] = key_of(g, NULL);
        weight[places[i]] = 0;
    }
    assert_distinct(keys, COUNT_OF(keys));
    weir_graph_free(g);
    free(zeros);
}

TEST(sizes_targets_and_tuning_count)
{
    ir_graph *g = test_parse_graph("input x: f32[n, m] output x");
    weir_options *options;
    ASSERT_OK(weir_options_create(&options));
    cache_key keys[11], *next = keys;
    *next++ = key_of(g, options);
    ASSERT_OK(weir_options_set_dim(options, "m", 0));
    *next++ = key_of(g, options);
    options_clear_dims(options);
    for (int i = 0; i < 3; i++) {
        ASSERT_OK(weir_options_set_dim(options, i < 2 ? "n" : "m", i));
        *next++ = key_of(g, options);
    }
    for (int i = 0; i < 2; i++) {
        ASSERT_OK(weir_options_set_target(options, i ? "x86-64,aarch64" : "x86-64"));
        *next++ = key_of(g, options);
    }
    options->targets.items[0].tune = "another";
    *next++ = key_of(g, options);
    options->targets.items[0].l2_bytes++;
    *next++ = key_of(g, options);
    options->targets.items[1].l2_bytes++;
    *next++ = key_of(g, options);
    ASSERT_OK(weir_options_set_precision(options, "bf16"));
    *next++ = key_of(g, options);
    assert_distinct(keys, COUNT_OF(keys));
    weir_options_free(options);
    weir_graph_free(g);
}

/* ---- Compiling through the cache ---------------------------------------------------------- */

static int enter_empty_cache(void **state)
{
    return setenv("WEIR_CACHE", "a/b", 1) || unsetenv("WEIR_CACHE_MIB") || folder_enter(state);
}

#define CACHE_TEST(name) cmocka_unit_test_setup_teardown(name, enter_empty_cache, folder_leave)

/* Looks up i + `mark` in a table. */
static weir_graph *make_graph(int mark)
{
    static int32_t table[TABLE_LENGTH];
    for (int i = 0; i < TABLE_LENGTH; i++)
        table[i] = i + mark;
    weir_graph *g;
    ASSERT_OK(weir_graph_create(&g));
    weir_value values = weir_constant(g, WEIR_I32, 1, (int64_t[]){TABLE_LENGTH}, table);
    weir_output(g, "y", weir_gather(g, values, weir_input(g, "i", WEIR_I32, 0, NULL), 0));
    return g;
}

static bool is_mapped(const char *words)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    bool is_found = false;
    for (char line[PATH_MAX]; maps && fgets(line, sizeof line, maps);)
        is_found |= strstr(line, words) != NULL;
    assert_true(maps && fclose(maps) == 0);
    return is_found;
}

typedef enum { UNCACHED, STORED, HIT } outcome;

/* Compiles the graph, and checks its program. */
static outcome compile(int mark, const weir_options *options)
{
    weir_graph *g = make_graph(mark);
    weir_program *program;
    bool was_cached;
    ASSERT_OK(compile_to_program(g, options, &program, &was_cached));
    outcome result = was_cached ? HIT : is_mapped(key_of(g, options).digits) ? STORED : UNCACHED;
    weir_graph_free(g);

    weir_tensor *index, *y;
    int32_t middle = TABLE_LENGTH / 2;
    ASSERT_OK(weir_tensor_wrap(WEIR_I32, 0, NULL, &middle, &index));
    ASSERT_OK(weir_call(NULL, program, &index, 1, &y, 1));
    assert_int_equal(*(int32_t *)weir_tensor_data(y), middle + mark);
    weir_tensor_release(index);
    weir_tensor_release(y);
    weir_program_release(program);
    return result;
}

static const char *entry_path(int mark)
{
    static char path[64];
    weir_graph *g = make_graph(mark);
    snprintf(path, sizeof path, "a/b/%s.weir", key_of(g, NULL).digits);
    weir_graph_free(g);
    return path;
}

static size_t count_files(const char *pattern)
{
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static unsigned mode_of(const char *path)
{
    struct stat facts;
    assert_int_equal(stat(path, &facts), 0);
    return facts.st_mode & 0777;
}

TEST(the_second_compile_is_a_hit_in_a_private_folder)
{
    assert_int_equal(compile(1, NULL), STORED);
    assert_int_equal(compile(2, NULL), STORED);
    assert_int_equal(compile(1, NULL), HIT);
    assert_int_equal(mode_of("a"), 0700);
    assert_int_equal(mode_of("a/b"), 0700);
    assert_int_equal(mode_of(entry_path(1)), 0600);

    weir_options *options;
    ASSERT_OK(weir_options_create(&options));
    ASSERT_FAILS(weir_options_set_cache(options, ""), WEIR_INVALID_ARGUMENT, "empty");
    ASSERT_OK(weir_options_set_cache(options, "moved"));
    assert_int_equal(compile(1, options), STORED);
    assert_int_equal(count_files("moved/*"), 1);
    ASSERT_OK(weir_options_set_cache(options, NULL));
    assert_int_equal(compile(1, options), UNCACHED);
    weir_options_free(options);
}

TEST(a_damaged_or_exposed_entry_is_replaced)
{
    assert_int_equal(compile(1, NULL), STORED);
    const char *path = entry_path(1);
    for (int damage = 0; damage < 6; damage++) {
        int descriptor = open(path, O_WRONLY);
        if (damage < 2)
            assert_int_equal(pwrite(descriptor, "damage", 6, damage ? 2 * TABLE_LENGTH : 8), 6);
        else if (damage < 4)
            assert_int_equal(ftruncate(descriptor, damage == 2 ? 0 : TABLE_LENGTH), 0);
        else if (damage == 4)
            assert_int_equal(fchmod(descriptor, 0666), 0);
        else
            assert_int_equal(unlink(path) || mkfifo(path, 0600), 0);
        close(descriptor);
        assert_int_equal(compile(1, NULL), STORED);
        assert_int_equal(compile(1, NULL), HIT);
    }
}

TEST(a_folder_that_others_control_is_neither_read_nor_filled)
{
    assert_int_equal(compile(1, NULL), STORED);
    static const mode_t modes[] = {0770, 0707, 01777};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        assert_int_equal(chmod("a/b", modes[i]), 0);
        assert_int_equal(compile(1, NULL), UNCACHED);
    }
    assert_int_equal(chmod("a/b", 0755), 0);
    assert_int_equal(compile(1, NULL), HIT);
    if (chown("a/b", geteuid() + 1, (gid_t)-1) == 0)
        assert_int_equal(compile(1, NULL), UNCACHED);
}

TEST(a_cache_that_cannot_be_written_only_costs_time)
{
    assert_int_equal(compile(1, NULL), STORED);
    assert_int_equal(chmod("a/b", 0500), 0);
    assert_int_equal(compile(1, NULL), HIT);
    if (access("a/b", W_OK) != 0) /* Nothing stops root. */
        assert_int_equal(compile(2, NULL), UNCACHED);
    assert_int_equal(chmod("a/b", 0700), 0);

    /* SIGXFSZ would end this process. */
    struct rlimit old;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &old), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){TABLE_LENGTH, old.rlim_max}), 0);
    outcome limited = compile(2, NULL);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &old), 0);
    assert_int_equal(limited, UNCACHED);
    assert_int_equal(count_files("a/b/*"), 1);

    folder_write("file", "", 0);
    setenv("WEIR_CACHE", "file/below", 1);
    assert_int_equal(compile(1, NULL), UNCACHED);
}

/* Bytes that cannot be read stop the write half way, as a full disk does. */
TEST(a_write_that_fails_half_way_leaves_nothing)
{
    cache c;
    mapping bytes;
    ASSERT_OK(cache_locate(NULL, &c));
    ASSERT_OK(cache_open(&c, true));
    ASSERT_OK(mapping_allocate(1 << 20, &bytes));
    assert_int_equal(mprotect((char *)bytes.bytes + (1 << 19), 1 << 19, PROT_NONE), 0);
    ASSERT_FAILS(cache_store(&c, &(cache_key){SOME_KEY}, bytes), WEIR_SYSTEM_ERROR, "cannot add");
    assert_int_equal(count_files("a/b/*"), 0);
    mapping_close(&bytes);
    cache_close(&c);
}

TEST(the_least_recently_used_entry_goes_first)
{
    setenv("WEIR_CACHE_MIB", "1", 1);
    static const struct {
        int mark;
        outcome expected;
    } steps[] = {{1, STORED}, {2, STORED}, {1, HIT}, {3, STORED}, {1, HIT}, {3, HIT}, {2, STORED}};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        assert_int_equal(compile(steps[i].mark, NULL), steps[i].expected);
        assert_int_equal(count_files("a/b/*"), i ? 2 : 1);
    }
    setenv("WEIR_CACHE_MIB", "0", 1);
    assert_int_equal(compile(4, NULL), UNCACHED);
    assert_int_equal(count_files("a/b/*"), 0);
}

TEST(many_small_entries_are_bounded_too)
{
    assert_int_equal(compile(1, NULL), STORED);
    const char *entry = entry_path(1);
    for (int i = 0; i < CACHE_MAX_ENTRIES; i++) {
        char path[64];
        snprintf(path, sizeof path, "a/b/%032d.weir", i);
        assert_int_equal(link(entry, path), 0);
    }
    assert_int_equal(compile(2, NULL), STORED);
    assert_int_equal(count_files("a/b/*"), CACHE_MAX_ENTRIES);
    assert_int_equal(compile(2, NULL), HIT);
}

TEST(a_dead_writers_draft_is_removed_but_not_a_live_ones)
{
    assert_int_equal(compile(1, NULL), STORED);
    const char *dead = "a/b/" SOME_KEY ".1-1.tmp", *live = "a/b/" SOME_KEY ".2-1.tmp";
    folder_write(dead, "half", 4);
    folder_write(live, "half", 4);
    int descriptor = open(live, O_WRONLY);
    assert_int_equal(flock(descriptor, LOCK_EX), 0);
    assert_int_equal(compile(2, NULL), STORED);
    assert_int_equal(count_files(dead), 0);
    assert_int_equal(count_files(live), 1);
    close(descriptor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(graphs_that_differ_in_any_one_way_have_different_keys),
        cmocka_unit_test(a_graph_has_the_same_key_wherever_it_lies_in_memory),
        cmocka_unit_test(every_part_of_a_weight_counts_and_the_number_of_threads_does_not),
        cmocka_unit_test(sizes_targets_and_tuning_count),
        CACHE_TEST(the_second_compile_is_a_hit_in_a_private_folder),
        CACHE_TEST(a_damaged_or_exposed_entry_is_replaced),
        CACHE_TEST(a_folder_that_others_control_is_neither_read_nor_filled),
        CACHE_TEST(a_cache_that_cannot_be_written_only_costs_time),
        CACHE_TEST(a_write_that_fails_half_way_leaves_nothing),
        CACHE_TEST(the_least_recently_used_entry_goes_first),
        CACHE_TEST(many_small_entries_are_bounded_too),
        CACHE_TEST(a_dead_writers_draft_is_removed_but_not_a_live_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
