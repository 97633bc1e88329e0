/* What compiling takes out of resident memory, and what it must leave there. */
#include "codegen/cpu/llvm.h"
#include "codegen/image.h"
#include "ir/graph.h"
#include "tests/runtime/folder.h"
#include "tests/runtime/test.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weir/compile.h>

enum { WEIGHT_BYTES = 8 << 20 };

static bool is_resident(const void *address)
{
    uint64_t page;
    int page_map = open("/proc/self/pagemap", O_RDONLY);
    off_t place = (off_t)((uintptr_t)address / (size_t)getpagesize() * sizeof page);
    ssize_t size = pread(page_map, &page, sizeof page, place);
    close(page_map);
    if (size != sizeof page)
        skip();
    return page >> 63;
}

static weir_status add_weight(void *graph)
{
    ir_graph *g = graph;
    mapping file;
    TRY(mapping_open("weights", &file));
    VEC_PUSH(g->arena, &g->files, file);
    ir_add_output(g, "y", ir_const_borrowed(g, WEIR_U8, 1, (int64_t[]){WEIGHT_BYTES}, file.bytes));
    return NULL;
}

TEST(the_models_file_and_the_compilers_code_are_dropped)
{
    char *weight = memset(malloc(WEIGHT_BYTES), 7, WEIGHT_BYTES);
    folder_write("weights", weight, WEIGHT_BYTES);
    weir_graph *g;
    ASSERT_OK(weir_graph_create(&g));
    ASSERT_OK(arena_guard(add_weight, g));
    mapping file = g->files.items[0];

    weir_program *program;
    ASSERT_OK(weir_compile(g, NULL, &program));
    for (size_t at = 0; at < file.size; at += WEIGHT_BYTES / 64)
        assert_false(is_resident((char *)file.bytes + at));
    assert_false(is_resident((const void *)llvm_code_address()));
    assert_memory_equal(file.bytes, weight, WEIGHT_BYTES);
    assert_true(is_resident(file.bytes));

    weir_program_release(program);
    weir_graph_free(g);
    mapping_close(&file);
    free(weight);
}

/* As a debugger sets a breakpoint. Returns the byte that was there. */
__attribute__((no_sanitize("thread"), noinline)) static char patch(volatile char *code, char byte)
{
    char old = *code;
    *code = byte;
    return old;
}

TEST(code_that_differs_from_its_file_is_kept)
{
    volatile char *code = (char *)llvm_code_address();
    size_t size = (size_t)getpagesize();
    void *page = (void *)((uintptr_t)code / size * size);
    assert_int_equal(mprotect(page, size, PROT_READ | PROT_WRITE | PROT_EXEC), 0);
    char original = patch(code, 0);
    patch(code, (char)~original);
    image_drop_code();
    assert_int_equal(patch(code, original), (char)~original);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(the_models_file_and_the_compilers_code_are_dropped),
        cmocka_unit_test(code_that_differs_from_its_file_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
