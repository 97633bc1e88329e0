/* Maps a code image and fills in its imports. */
#include "tests/codegen/kernel_runner.h"

#include "codegen/math.h"
#include "runtime/program.h"

#include <sys/mman.h>

int open_test_arena(void **state)
{
    *state = arena_new_root();
    return *state ? 0 : -1;
}

int close_test_arena(void **state)
{
    arena_free(*state);
    return 0;
}

static void unmap(void *resource)
{
    const mapping *m = resource;
    munmap(m->bytes, m->size);
}

static char *map_image(arena *a, const code_image *image)
{
    size_t size = image->bytes.size;
    char *code = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(code != MAP_FAILED);
    arena_defer(a, unmap, ARENA_COPY(a, mapping, (&(mapping){code, size}), 1));

    memcpy(code, image->bytes.bytes, size);
    for (size_t i = 0; i < image->imports.count; i++) {
        void (*function)(void) = runtime_import(image->imports.items[i].name);
        memcpy(code + image->imports.items[i].offset, (const void *)&function, sizeof function);
    }
    __builtin___clear_cache(code, code + size);
    assert_int_equal(mprotect(code, size, PROT_READ | PROT_EXEC), 0);
    return code;
}

format_kernel_function **load_kernels(arena *a, const cpu_target *target, const kir_kernel *kernels,
                                      size_t count)
{
    code_image image;
    code_options options = {.thread_count = 2};
    ASSERT_OK(generate_machine_code(a, target, kernels, count, &options, &image));
    assert_int_equal(image.kernels.count, count);

    char *code = map_image(a, &image);
    format_kernel_function **functions = ARENA_ARRAY(a, format_kernel_function *, count);
    for (size_t i = 0; i < count; i++)
        functions[i] = (format_kernel_function *)(void *)(code + image.kernels.items[i].offset);
    return functions;
}

format_kernel_function *load_kernel(const kir_builder *k, const cpu_target *target)
{
    return *load_kernels(k->arena, target, &k->kernel, 1);
}

void call_kernel(format_kernel_function *kernel, void *const *buffers, int64_t tile_count)
{
    _Alignas(FORMAT_ALIGNMENT) char scratch[FORMAT_ALIGNMENT];
    assert_int_equal(kernel(buffers, NULL, 0, tile_count, scratch), 0);
}

kir_value for_each_tile(kir_builder *k, int step)
{
    kir_value first = kir_argument(k, KIR_FIRST_TILE, 0);
    return kir_for(k, first, kir_argument(k, KIR_END_TILE, 0), step);
}

static kir_value address(kir_builder *k, int slot, weir_dtype dtype, kir_value index)
{
    return kir_advance(k, kir_argument(k, KIR_BUFFER, slot), index, (int64_t)dtype_size(dtype));
}

kir_value load_elements(kir_builder *k, int slot, weir_dtype dtype, int lanes, kir_value index)
{
    kir_type stored = kir_vector(math_memory_dtype(dtype), lanes);
    kir_value x = kir_load(k, stored, address(k, slot, dtype, index), KIR_NO_VALUE, true);
    return math_from_memory(k, dtype, x);
}

void store_elements(kir_builder *k, int slot, weir_dtype dtype, kir_value index, kir_value x)
{
    kir_value stored = math_to_memory(k, dtype, x);
    kir_store(k, address(k, slot, dtype, index), stored, KIR_NO_VALUE);
}
