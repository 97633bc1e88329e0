/* An error's lines are its formats' own, whatever the arguments hold. */
#include "runtime/base/status.h"
#include "tests/runtime/test.h"

#include <errno.h>

static void expect_message(weir_status status, const char *message)
{
    weir_status copy = status_copy(status);
    assert_string_equal(weir_status_message(status), message);
    assert_string_equal(weir_status_message(copy), message);
    weir_status_free(status);
    weir_status_free(copy);
}

TEST(arguments_are_escaped)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"caf\xc3\xa9 %s \\x0a", "caf\xc3\xa9 %s \\x0a"},
        {"a\n  b\r\x1b", "a\\x0a  b\\x0d\\x1b"},
        {"\xff\xc2\x9b", "\\xff\\xc2\\x9b"},
        {"\xe2\x80\xa8", "\\xe2\\x80\\xa8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_message(status_new(WEIR_BAD_FILE, "%s", cases[i][0]), cases[i][1]);
}

TEST(only_a_format_starts_a_line)
{
    weir_status status =
        status_new(WEIR_BAD_FILE, "%s%%\n  %.*s\n\n%g%c", "\n", 2, "b\nc", .5, '\n');
    expect_message(status_append(status_context(status, "in %s", "d\n"), "\n    e"),
                   "\\x0a%\n  b\\x0a\n\n0.5\\x0a\n  in d\\x0a\n    e");
    expect_message(status_from_errno(EPERM, "%s", "\n"), "\\x0a: Operation not permitted");
    assert_null(status_append(NULL, "e"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arguments_are_escaped),
        cmocka_unit_test(only_a_format_starts_a_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
