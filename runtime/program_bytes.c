/* Lends a program's bytes, and loads a program from a copy of some. */
#include "runtime/loaded.h"
#include "runtime/program.h"

#include <string.h>

const void *weir_program_bytes(const weir_program *program, size_t *out_size)
{
    *out_size = program->bytes.size;
    return program->bytes.bytes;
}

weir_status weir_program_load_copy(const void *bytes, size_t size, weir_program **out_program)
{
    return weir_program_load_copy_on(bytes, size, NULL, out_program);
}

weir_status weir_program_load_copy_on(const void *bytes, size_t size, const char *device,
                                      weir_program **out_program)
{
    *out_program = NULL;
    int number;
    TRY(device_parse(device, &number));
    if (!bytes)
        return status_new(WEIR_INVALID_ARGUMENT, "the bytes are NULL");
    mapping copy;
    TRY(mapping_allocate(size, &copy));
    if (size)
        memcpy(copy.bytes, bytes, size);
    return program_from_bytes_on(copy, number, out_program);
}
