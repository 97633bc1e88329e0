/* Gives each input that once showed a fault to its fuzz target again, with some that are sound. */
#include "runtime/base/file.h"
#include "tests/fuzz/targets.h"
#include "tests/runtime/test.h"

#include <glob.h>
#include <stdlib.h>

static void replay(fuzz_target *target, const char *pattern)
{
    glob_t paths;
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread. */
    assert_int_equal(glob(pattern, GLOB_BRACE, NULL, &paths), 0);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        print_message("%s\n", paths.gl_pathv[i]);
        mapping file;
        ASSERT_OK(mapping_open(paths.gl_pathv[i], &file));
        uint8_t *exact = malloc(file.size); /* so that a read past the end shows */
        weir_status fault = exact ? target(memcpy(exact, file.bytes, file.size), file.size)
                                  : status_out_of_memory();
        free(exact);
        mapping_close(&file);
        ASSERT_OK(fault);
    }
    globfree(&paths);
}

TEST(onnx)
{
    replay(fuzz_onnx, "tests/fuzz/findings/onnx/*");
}

TEST(mxnet)
{
    replay(fuzz_mxnet, "tests/fuzz/findings/mxnet/*");
}

TEST(text)
{
    replay(fuzz_text, "tests/{fuzz/findings/text/*,runtime/stored/*.txt}");
}

TEST(tensors)
{
    replay(fuzz_tensors, "tests/fuzz/findings/tensors/*");
}

TEST(executable)
{
    replay(fuzz_executable, "tests/{fuzz/findings/executable/*,runtime/stored/*.weir}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(onnx),    cmocka_unit_test(mxnet),      cmocka_unit_test(text),
        cmocka_unit_test(tensors), cmocka_unit_test(executable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
