/* Loads an executable as a program, and frees it with its last reference. */
#include "runtime/program.h"

#include "runtime/cuda/hooks.h"
#include "runtime/operators/step.h"
#include "runtime/trace/perf_map.h"
#include "runtime/workspace.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* The code is writable while its imports are filled in, and only then executable. */
static weir_status load_code(weir_program *program)
{
    const executable *e = &program->e;
    TRY(mapping_allocate(e->rows[FORMAT_CODE], &program->code));
    char *code = program->code.bytes;
    if (!code)
        return NULL;
    memcpy(code, e->code, program->code.size);

    for (size_t i = 0; i < e->rows[FORMAT_IMPORTS]; i++) {
        const char *name = e->strings + e->imports[i].name;
        void (*function)(void) = runtime_import(name);
        if (!function)
            return status_new(WEIR_UNSUPPORTED,
                              "the executable calls \"%s\", which Weir %s does not provide", name,
                              weir_version());
        memcpy(code + e->imports[i].offset, (const void *)&function, sizeof function);
    }
    __builtin___clear_cache(code, code + program->code.size);
    if (mprotect(code, program->code.size, PROT_READ | PROT_EXEC) != 0)
        return status_from_errno(errno, "cannot make the program's code executable");
    perf_map_add(program);
    return NULL;
}

static weir_status load(weir_program *program)
{
    TRY(executable_open_on(program->bytes.bytes, program->bytes.size, &program->device,
                           &program->e));
    /* Bytes from the compiler arrive writable. Failing to seal them loses only a safety net. */
    if (!program->borrows_bytes)
        mprotect(program->bytes.bytes, program->bytes.size, PROT_READ);
    TRY(call_steps_check(&program->e));
    TRY(program->device == DEVICE_CPU ? load_code(program) : cuda_code_load(program));
    return signature_load(program);
}

static weir_status make_program(mapping bytes, bool borrows_bytes, int device,
                                weir_program **out_program)
{
    *out_program = NULL;
    weir_program *program = allocate_lines(sizeof *program);
    if (!program) {
        if (!borrows_bytes)
            mapping_close(&bytes);
        return status_out_of_memory();
    }
    program->bytes = bytes;
    program->borrows_bytes = borrows_bytes;
    program->device = device;
    program->references.value = 1;
    weir_status status = load(program);
    if (status)
        weir_program_release(program);
    else
        *out_program = program;
    return status;
}

weir_status program_from_bytes(mapping bytes, weir_program **out_program)
{
    return make_program(bytes, false, DEVICE_ANY, out_program);
}

weir_status program_from_bytes_on(mapping bytes, int device, weir_program **out_program)
{
    return make_program(bytes, false, device, out_program);
}

weir_status weir_program_load_memory(const void *bytes, size_t size, weir_program **out_program)
{
    return weir_program_load_memory_on(bytes, size, NULL, out_program);
}

weir_status weir_program_load_memory_on(const void *bytes, size_t size, const char *device,
                                        weir_program **out_program)
{
    *out_program = NULL;
    int number;
    TRY(device_parse(device, &number));
    if (!bytes)
        return status_new(WEIR_INVALID_ARGUMENT, "the bytes are NULL");
    if ((uintptr_t)bytes % FORMAT_ALIGNMENT != 0)
        return status_new(WEIR_INVALID_ARGUMENT, "an executable must be aligned to %d bytes",
                          FORMAT_ALIGNMENT);
    return make_program((mapping){(void *)bytes, size}, true, number, out_program);
}

weir_status weir_program_save(const weir_program *program, const char *path)
{
    if (!program || !path)
        return status_new(WEIR_INVALID_ARGUMENT, "the %s is NULL", program ? "path" : "program");
    return file_replace(path, program->bytes.bytes, program->bytes.size);
}

weir_status weir_program_load(const char *path, weir_program **out_program)
{
    return weir_program_load_on(path, NULL, out_program);
}

weir_status weir_program_load_on(const char *path, const char *device, weir_program **out_program)
{
    *out_program = NULL;
    int number;
    TRY(device_parse(device, &number));
    if (!path)
        return status_new(WEIR_INVALID_ARGUMENT, "the path is NULL");
    mapping bytes;
    TRY(mapping_open(path, &bytes));
    return status_context(program_from_bytes_on(bytes, number, out_program), "in %s", path);
}

const char *weir_program_device(const weir_program *program)
{
    return device_name(program->device);
}

void weir_program_retain(weir_program *program)
{
    sync_add(&program->references, 1);
}

void weir_program_release(weir_program *program)
{
    if (!program || !sync_count_down(&program->references))
        return;
    for (weir_run *run; (run = shelf_take(&program->spare_runs));)
        free(run);
    for (workspace *w; (w = shelf_take(&program->spare_workspaces));)
        workspace_free(w);
    if (program->cuda)
        cuda_code_free(program->cuda);
    free(program->ports);
    perf_map_close_code(program);
    if (!program->borrows_bytes)
        mapping_close(&program->bytes);
    free(program);
}
