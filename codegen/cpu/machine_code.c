/* Compiles kernels on several threads, then links them in their given order. */
#include "codegen/cpu/machine_code.h"

#include "codegen/cpu/link.h"
#include "codegen/cpu/llvm.h"
#include "runtime/base/parallel.h"

#include <stdlib.h>

typedef struct job {
    const kir_kernel *kernel;
    llvm_output object;
} job;

typedef struct job_list {
    job *jobs;
    job **largest_first; /* so that the threads finish together */
    size_t count;
    llvm_compiler **compilers; /* one for each thread */
    const code_options *options;
} job_list;

static void release_jobs(void *resource)
{
    const job_list *list = resource;
    for (size_t i = 0; i < list->count; i++)
        free(list->jobs[i].object.bytes);
}

static void release_compiler(void *compiler)
{
    llvm_compiler_free(compiler);
}

static weir_status new_compiler(arena *a, const cpu_target *target, llvm_compiler **out_compiler)
{
    TRY(llvm_compiler_new(target, out_compiler));
    arena_defer(a, release_compiler, *out_compiler);
    return NULL;
}

static int larger_first(const void *a, const void *b)
{
    size_t left = (*(job *const *)a)->kernel->code.count;
    size_t right = (*(job *const *)b)->kernel->code.count;
    return (left < right) - (left > right);
}

static job_list *list_jobs(arena *a, const kir_kernel *kernels, size_t count)
{
    job_list *list = ARENA_NEW(a, job_list);
    list->jobs = ARENA_ARRAY(a, job, count);
    list->largest_first = ARENA_ARRAY(a, job *, count);
    list->count = count;
    for (size_t i = 0; i < count; i++) {
        list->jobs[i].kernel = &kernels[i];
        list->largest_first[i] = &list->jobs[i];
    }
    qsort((void *)list->largest_first, count, sizeof(job *), larger_first);
    arena_defer(a, release_jobs, list);
    return list;
}

static weir_status compile_job(void *context, size_t item, int thread)
{
    const job_list *list = context;
    job *j = list->largest_first[item];
    return llvm_compile(list->compilers[thread], j->kernel, LLVM_OBJECT, &j->object);
}

static void report_progress(void *context, size_t done, size_t total)
{
    const code_options *options = ((const job_list *)context)->options;
    if (options->progress)
        options->progress(options->context, done, total);
}

static weir_status compile_and_link(arena *scratch, const cpu_target *target, job_list *list,
                                    const code_options *options, code_image *image)
{
    int thread_count = (int)clamp_i64(options->thread_count, 1, (int64_t)list->count);
    list->options = options;
    list->compilers = ARENA_ARRAY(scratch, llvm_compiler *, (size_t)thread_count);
    for (int i = 0; i < thread_count; i++)
        TRY(new_compiler(scratch, target, &list->compilers[i]));
    TRY(parallel_run(
        &(parallel_work){list->count, thread_count, compile_job, report_progress, list}));

    for (size_t i = 0; i < list->count; i++) {
        const job *j = &list->jobs[i];
        TRY(status_context(link_kernel(image, j->kernel->name, j->object.bytes), "in a %s kernel",
                           j->kernel->name));
    }
    return NULL;
}

weir_status generate_machine_code(arena *a, const cpu_target *target, const kir_kernel *kernels,
                                  size_t count, const code_options *options, code_image *out_image)
{
    *out_image = (code_image){.bytes.arena = a};
    arena *scratch = arena_new(a);
    weir_status status =
        compile_and_link(scratch, target, list_jobs(scratch, kernels, count), options, out_image);
    arena_free(scratch);
    return status;
}

static weir_status print_as(buffer *out, const cpu_target *target, const kir_kernel *kernel,
                            llvm_format format)
{
    llvm_compiler *compiler;
    llvm_output text;
    TRY(new_compiler(out->arena, target, &compiler));
    TRY(llvm_compile(compiler, kernel, format, &text));
    arena_defer(out->arena, free, text.bytes);
    buffer_append(out, text.bytes, text.size);
    return NULL;
}

weir_status print_assembly(buffer *out, const cpu_target *target, const kir_kernel *kernel)
{
    return print_as(out, target, kernel, LLVM_ASSEMBLY);
}

weir_status print_llvm_ir(buffer *out, const cpu_target *target, const kir_kernel *kernel)
{
    return print_as(out, target, kernel, LLVM_IR_TEXT);
}
