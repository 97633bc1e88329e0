/* Prints kernels in batches, and compiles each batch for each architecture, on several threads. */
#include "codegen/cuda/modules.h"

#include "codegen/cuda/print.h"
#include "ir/kernel_gpu.h"
#include "runtime/base/file.h"
#include "runtime/base/hash.h"
#include "runtime/base/parallel.h"

#include <inttypes.h>
#include <stdlib.h>

/* A batch ends once it has this much text, which hides the cost of starting NVRTC. */
enum { BATCH_BYTES = 32 << 10 };

typedef struct job {
    buffer source;
    format_range kernels;
    uint32_t architecture;
    bool wants_ptx;
    nvrtc_image cubin, ptx;
} job;

typedef struct job_list {
    VEC(job) jobs;
    const nvrtc *compiler;
    const code_options *options;
} job_list;

static void release_jobs(void *resource)
{
    const job_list *list = resource;
    for (size_t i = 0; i < list->jobs.count; i++) {
        free(list->jobs.items[i].cubin.bytes);
        free(list->jobs.items[i].ptx.bytes);
    }
}

const char *module_add_source(buffer *source, const kir_kernel *kernel, uint32_t number)
{
    if (!source->size)
        buffer_printf(source, "#include \"weir_device.cuh\"\n");
    const char *symbol = arena_printf(source->arena, "weir_%s_%" PRIu32, kernel->name, number);
    cuda_print_kernel(source, kernel, symbol);
    return symbol;
}

static void add_kernel(tables *t, buffer *source, const kir_kernel *kernel, uint32_t number)
{
    const char *symbol = module_add_source(source, kernel, number);
    kir_block_shape shape = kir_block_shape_of(kernel);
    TABLES_ADD(t, FORMAT_KERNELS, format_kernel, .name = tables_string(t, kernel->name));
    TABLES_ADD(t, FORMAT_ENTRIES, format_entry, tables_string(t, symbol),
               (uint32_t)shape.thread_count, (uint32_t)shape.shared_bytes);
}

static void list_jobs(arena *a, tables *t, const cuda_target *target, const kir_kernel *kernels,
                      size_t count, job_list *list)
{
    for (uint32_t next = 0; next < count;) {
        job j = {.source.arena = a, .kernels.first = next};
        for (; next < count && j.source.size < BATCH_BYTES; next++, j.kernels.count++)
            add_kernel(t, &j.source, &kernels[next], next);
        for (size_t i = 0; i < target->count; i++) {
            j.architecture = target->architectures[i];
            j.wants_ptx = i == 0;
            VEC_PUSH(a, &list->jobs, j);
        }
    }
}

static weir_status compile_job(void *context, size_t item, __attribute__((unused)) int thread)
{
    const job_list *list = context;
    job *j = &list->jobs.items[item];
    return nvrtc_compile(list->compiler, j->source.bytes, j->architecture, &j->cubin,
                         j->wants_ptx ? &j->ptx : NULL);
}

static void report_progress(void *context, size_t done, size_t total)
{
    const code_options *options = ((const job_list *)context)->options;
    if (options->progress)
        options->progress(options->context, done, total);
}

/* Files are named after their source, so the compiles of many models can share a folder. */
static weir_status dump(const job *j, const char *ending, const char *bytes, size_t size)
{
    const char *folder = secure_getenv("WEIR_CUDA_DUMP");
    if (!folder || !*folder || !bytes)
        return NULL;
    uint64_t name = hash_wide(j->source.bytes, j->source.size).low64;
    return file_replace(arena_printf(j->source.arena, "%s/%016" PRIx64 "%s", folder, name, ending),
                        bytes, size);
}

static weir_status add_module(tables *t, const job *j, format_module_kind kind, nvrtc_image image)
{
    buffer *code = &t->rows[FORMAT_CODE];
    buffer_extend(code, align_up(code->size, FORMAT_ALIGNMENT) - code->size);
    if (code->size + image.size > UINT32_MAX)
        return status_new(WEIR_UNSUPPORTED, "the CUDA kernels take more than 4 GiB");
    TABLES_ADD(t, FORMAT_MODULES, format_module, kind, j->architecture, j->kernels,
               (uint32_t)code->size, (uint32_t)image.size);
    buffer_append(code, image.bytes, image.size);

    bool is_ptx = kind == FORMAT_MODULE_PTX;
    const char *ending = arena_printf(j->source.arena, ".sm_%" PRIu32 ".%s", j->architecture,
                                      is_ptx ? "ptx" : "cubin");
    return dump(j, ending, image.bytes, image.size - is_ptx);
}

static weir_status compile_jobs(tables *t, job_list *list)
{
    const job *first = list->jobs.items, *end = first + list->jobs.count;
    for (const job *j = first; j < end; j++)
        TRY(dump(j, ".cu", j->source.bytes, j->source.size));
    int thread_count = (int)min_i64(list->options->thread_count, end - first);
    TRY(parallel_run(
        &(parallel_work){list->jobs.count, thread_count, compile_job, report_progress, list}));
    for (const job *j = first; j < end; j++) {
        TRY(add_module(t, j, FORMAT_MODULE_CUBIN, j->cubin));
        if (j->wants_ptx)
            TRY(add_module(t, j, FORMAT_MODULE_PTX, j->ptx));
    }
    return NULL;
}

weir_status generate_modules(tables *t, const nvrtc *compiler, const cuda_target *target,
                             const kir_kernel *kernels, size_t count, const code_options *options)
{
    if (!count)
        return NULL;
    arena *scratch = arena_new(t->arena);
    job_list *list = ARENA_NEW(scratch, job_list);
    *list = (job_list){.compiler = compiler, .options = options};
    list_jobs(scratch, t, target, kernels, count, list);
    arena_defer(scratch, release_jobs, list);
    weir_status status = compile_jobs(t, list);
    arena_free(scratch);
    return status;
}
