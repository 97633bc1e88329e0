/* A program that links the shared libweir_rt alone can load a file and run it. */
#include "tests/runtime/assembler.h"
#include "tests/runtime/folder.h"
#include "tests/runtime/test.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static int32_t square(void *const *buffers, __attribute__((unused)) const int64_t *dims,
                      int64_t first, int64_t end, __attribute__((unused)) void *scratch)
{
    const int64_t *x = buffers[1];
    for (int64_t i = first; i < end; i++)
        ((int64_t *)buffers[0])[i] = x[i] * x[i];
    return 0;
}

static void write_program(const char *path)
{
    assembly a = {0};
    asm_dim n = {asm_register(&a, 0), "n"};
    uint32_t x = asm_input(&a, "x", 1, &n);
    asm_begin_plan(&a);
    ASM_LAUNCH(&a, square, LIST(asm_output(&a, "y", n), x), NO_LIST, n.size);
    asm_end_plan(&a, FORMAT_NONE);
    asm_bytes file = asm_finish(&a);
    folder_write(path, file.bytes, file.size);
    free(file.bytes);
}

/* The lines of this process's memory map that contain `text`. */
static int count_mappings(const char *text)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps)
        return -1;
    int count = 0;
    for (char line[4096]; fgets(line, sizeof line, maps);)
        count += strstr(line, text) != NULL;
    fclose(maps);
    return count;
}

TEST(the_runtime_library_is_enough)
{
    write_program("square.weir");
    weir_program *program;
    weir_tensor *x;
    weir_run *run;
    ASSERT_OK(weir_program_load("square.weir", &program));
    int64_t values[] = {2, -3, 4};
    ASSERT_OK(weir_tensor_wrap(WEIR_I64, 1, (int64_t[]){3}, values, &x));
    ASSERT_OK(weir_submit(NULL, program, &x, 1, &run));
    ASSERT_OK(weir_run_wait(run));
    assert_memory_equal(weir_tensor_data(weir_run_output(run, 0)), ((int64_t[]){4, 9, 16}), 24);

    assert_true(count_mappings("libweir_rt.so") > 0);
    assert_int_equal(count_mappings("libLLVM"), 0);
    assert_int_equal(count_mappings("square.weir"), 1);
    assert_int_equal(count_mappings(" rwx"), 0);
    assert_null(dlsym(RTLD_DEFAULT, "program_from_bytes"));
    weir_run_release(run);
    weir_tensor_release(x);
    weir_program_release(program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST_IN_FOLDER(the_runtime_library_is_enough)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
