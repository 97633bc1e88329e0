/* No test can cut the power, so this watches for the calls that a file needs to survive that. */
#include "runtime/base/file.h"
#include "tests/faults/calls.h"
#include "tests/runtime/folder.h"
#include "tests/runtime/test.h"

TEST(a_file_is_flushed_before_its_rename_and_its_folder_after)
{
    static call_site sites[MOST_CALL_SITES];
    calls_watch((fault){0});
    ASSERT_OK(file_replace("file", "bytes", 5));
    calls_relent();

    int64_t flushes = 0;
    bool was_renamed = false;
    for (size_t i = 0, count = calls_list_sites(sites); i < count; i++) {
        if (strcmp(sites[i].function, "fsync") == 0)
            flushes += sites[i].count;
        if (strcmp(sites[i].function, "rename") == 0) {
            assert_true(flushes > 0);
            was_renamed = true;
        }
    }
    assert_true(was_renamed);
    assert_int_equal(flushes, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(a_file_is_flushed_before_its_rename_and_its_folder_after),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
