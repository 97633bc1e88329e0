/* The targets that read tensors and executables. Both parse from the heap rather than from a
 * mapping, where AddressSanitizer would miss a read past the end. */
#include "runtime/executable.h"
#include "runtime/format.h"
#include "runtime/program.h"
#include "tests/fuzz/targets.h"
#include "tools/weir/arrays.h"

#include <stdlib.h>
#include <string.h>

typedef struct reading {
    arena *arena;
    mapping file;
} reading;

static weir_status read_arrays(void *context)
{
    const reading *r = context;
    array_list arrays = {0};
    TRY(arrays_parse(r->arena, "fuzz.pb", r->file, &arrays));
    for (size_t i = 0; i < arrays.count; i++) {
        const weir_tensor *tensor = arrays.items[i].tensor;
        array_type type = {.dtype = weir_tensor_dtype(tensor)};
        for (int axis = 0; axis < weir_tensor_rank(tensor); axis++)
            TRY(array_type_add_axis(&type, weir_tensor_dims(tensor)[axis]));
        if (array_type_byte_count(&type) != weir_tensor_byte_count(tensor))
            return status_new(WEIR_INTERNAL, "the size of array %zu is not that of its shape", i);
    }
    return NULL;
}

weir_status fuzz_tensors(const uint8_t *bytes, size_t size)
{
    if (is_slow_to_expand(bytes, size))
        return NULL;
    reading r = {arena_new_root(), {(void *)bytes, size}};
    weir_status status = r.arena ? arena_guard(read_arrays, &r) : status_out_of_memory();
    arena_free(r.arena);
    return unless_refusal(status);
}

static bool is_sound(const weir_port *port, size_t file_size)
{
    bool sound = strlen(weir_port_name(port)) < file_size &&
                 weir_dtype_name(weir_port_dtype(port)) && weir_port_rank(port) <= WEIR_MAX_RANK;
    for (int axis = 0; axis < weir_port_rank(port); axis++)
        sound &= weir_port_dim(port, axis) >= -1 && weir_port_dim(port, axis) <= FORMAT_MAX_SIZE &&
                 strlen(weir_port_dim_name(port, axis)) < file_size;
    return sound;
}

static weir_status query_signature(const weir_program *program, size_t file_size)
{
    bool sound = true;
    for (size_t i = 0; i < weir_program_input_count(program); i++)
        sound &= is_sound(weir_program_input(program, i), file_size);
    for (size_t i = 0; i < weir_program_output_count(program); i++)
        sound &= is_sound(weir_program_output(program, i), file_size);
    return sound ? NULL : status_new(WEIR_INTERNAL, "a program with an impossible port loaded");
}

weir_status fuzz_executable(const uint8_t *bytes, size_t size)
{
    void *copy;
    if (posix_memalign(&copy, FORMAT_ALIGNMENT, size) != 0)
        return status_out_of_memory();
    const format_header *header = memcpy(copy, bytes, size);
    if (size >= sizeof *header && header->body_size < size &&
        header->body_size % FORMAT_ALIGNMENT == 0 && format_sealed_size(header->body_size) <= size)
        format_seal(copy);

    executable first; /* which may be for CUDA, and is checked but never given to a driver */
    weir_status_free(executable_open_variant(copy, size, 0, &first));
    weir_program *program;
    weir_status status = weir_program_load_memory_on(copy, size, "cpu", &program);
    if (!status)
        status = query_signature(program, size);
    weir_program_release(program);
    status = unless_refusal(status);
    if (!status)
        status = try_inspection(copy, size, NULL, true);
    free(copy);
    return status;
}
