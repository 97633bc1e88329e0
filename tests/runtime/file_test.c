/* Mapping and replacing files. */
#include "runtime/base/file.h"
#include "tests/runtime/folder.h"
#include "tests/runtime/test.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void expect_contents(const char *path, const char *text)
{
    mapping m;
    ASSERT_OK(mapping_open(path, &m));
    assert_int_equal(m.size, strlen(text));
    assert_true(m.size ? memcmp(m.bytes, text, m.size) == 0 : !m.bytes);
    mapping_close(&m);
}

static mode_t mode_of(const char *path)
{
    struct stat facts;
    assert_int_equal(lstat(path, &facts), 0);
    return facts.st_mode;
}

TEST(errors_name_the_path_and_the_cause)
{
    mapping m;
    mkdir("folder", 0777);
    assert_int_equal(symlink("circle", "circle"), 0);
    ASSERT_FAILS(mapping_open("absent", &m), WEIR_SYSTEM_ERROR, "absent: No such file");
    ASSERT_FAILS(mapping_open("folder", &m), WEIR_SYSTEM_ERROR, "folder: Is a directory");
    assert_null(m.bytes);
    ASSERT_FAILS(file_replace("folder", "x", 1), WEIR_SYSTEM_ERROR, "folder: Is a directory");
    ASSERT_FAILS(file_replace("absent/a", "x", 1), WEIR_SYSTEM_ERROR, "absent/a: No such file");
    ASSERT_FAILS(file_replace("circle", "x", 1), WEIR_SYSTEM_ERROR, "circle: Too many levels");
    ASSERT_FAILS(file_replace("", "x", 1), WEIR_SYSTEM_ERROR, "No such file");
    assert_int_equal(folder_count(), 2);
}

TEST(replacing_keeps_permissions_and_old_mappings)
{
    mode_t old_mask = umask(027);
    ASSERT_OK(file_replace("a", "old", 3));
    umask(old_mask);
    assert_int_equal(mode_of("a") & 0777, 0640);

    mapping old;
    ASSERT_OK(mapping_open("a", &old));
    chmod("a", 0705);
    ASSERT_OK(file_replace("a", "newer", 5));
    expect_contents("a", "newer");
    assert_int_equal(mode_of("a") & 0777, 0705);
    assert_memory_equal(old.bytes, "old", 3);
    mapping_close(&old);

    ASSERT_OK(file_replace("a", NULL, 0));
    expect_contents("a", "");
    assert_int_equal(folder_count(), 1);
}

TEST(links_are_followed_even_to_a_missing_file)
{
    mkdir("inner", 0777);
    assert_int_equal(symlink("inner/second", "first"), 0);
    assert_int_equal(symlink("target", "inner/second"), 0);
    ASSERT_OK(file_replace("first", "one", 3));
    expect_contents("inner/target", "one");
    ASSERT_OK(file_replace("first", "two", 3));
    expect_contents("inner/target", "two");
    assert_true(S_ISLNK(mode_of("first")) && S_ISLNK(mode_of("inner/second")));
}

TEST(a_failed_write_leaves_the_old_file_and_nothing_else)
{
    ASSERT_OK(file_replace("a", "old", 3));
    struct rlimit old_limit;
    getrlimit(RLIMIT_FSIZE, &old_limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, old_limit.rlim_max});
    weir_status replacing = file_replace("a", "too long", 8);
    weir_status creating = file_replace("b", "too long", 8);
    setrlimit(RLIMIT_FSIZE, &old_limit);
    ASSERT_FAILS(replacing, WEIR_SYSTEM_ERROR, "cannot write a: File too large");
    ASSERT_FAILS(creating, WEIR_SYSTEM_ERROR, "cannot write b: File too large");
    expect_contents("a", "old");
    assert_int_equal(folder_count(), 1);
}

TEST(a_file_has_no_name_until_it_is_whole_and_what_a_kill_left_is_removed)
{
    if (!folder_has_unnamed_files())
        skip();
    folder_write(".weir-0.tmp", "busy", 4);
    folder_write(".weir-1.tmp", "abandoned", 9);
    int busy = open(".weir-0.tmp", O_RDONLY);
    assert_int_equal(flock(busy, LOCK_EX), 0);

    staged_file file;
    assert_int_equal(staged_open(&file, "a"), 0);
    assert_int_equal(file_write_all(file.descriptor, "new", 3), 0);
    assert_int_equal(folder_count(), 2);
    assert_int_equal(staged_commit(&file), 0);
    staged_close(&file);
    expect_contents("a", "new");
    expect_contents(".weir-0.tmp", "busy");
    assert_int_equal(folder_count(), 2);
    close(busy);
}

static void *write_to_pipe(void *text)
{
    return file_replace("pipe", text, strlen(text));
}

TEST(a_pipe_is_written_in_place_and_read_whole)
{
    static char text[300001];
    uint64_t seed = 1;
    for (size_t i = 0; i + 1 < sizeof text; i++)
        text[i] = (char)random_between(&seed, 'a', 'z');
    assert_int_equal(mkfifo("pipe", 0600), 0);
    pthread_t writer;
    assert_int_equal(pthread_create(&writer, NULL, write_to_pipe, text), 0);
    expect_contents("pipe", text);
    void *status;
    pthread_join(writer, &status);
    ASSERT_OK(status);
    assert_true(S_ISFIFO(mode_of("pipe")));
}

TEST(allocations_are_zeroed_and_large_ones_fit_huge_pages)
{
    static const size_t sizes[] = {1, 4097, 2 << 20, (5 << 20) + 1};
    mapping m;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        ASSERT_OK(mapping_allocate(sizes[i], &m));
        assert_int_equal(m.size, sizes[i]);
        assert_int_equal((uintptr_t)m.bytes % (m.size >= 2 << 20 ? 2 << 20 : 4096), 0);
        assert_int_equal(((char *)m.bytes)[m.size - 1]++, 0);
        mapping_close(&m);
    }
    ASSERT_FAILS(mapping_allocate(SIZE_MAX, &m), WEIR_OUT_OF_MEMORY, "cannot allocate");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(errors_name_the_path_and_the_cause),
        TEST_IN_FOLDER(replacing_keeps_permissions_and_old_mappings),
        TEST_IN_FOLDER(links_are_followed_even_to_a_missing_file),
        TEST_IN_FOLDER(a_failed_write_leaves_the_old_file_and_nothing_else),
        TEST_IN_FOLDER(a_file_has_no_name_until_it_is_whole_and_what_a_kill_left_is_removed),
        TEST_IN_FOLDER(a_pipe_is_written_in_place_and_read_whole),
        cmocka_unit_test(allocations_are_zeroed_and_large_ones_fit_huge_pages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
