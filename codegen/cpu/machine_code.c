/* Compiles kernels on several threads, then links them in their given order. */
#include "codegen/cpu/machine_code.h"

#include "codegen/cpu/link.h"
#include "codegen/cpu/llvm.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct job {
    const kir_kernel *kernel;
    llvm_output object;
    weir_status status;
} job;

/* The counters are relaxed: starting and joining the threads orders everything else. */
typedef struct job_queue {
    job *jobs;
    job **largest_first; /* so that the threads finish together */
    size_t count;
    atomic_size_t taken, done;
} job_queue;

typedef struct worker {
    job_queue *queue;
    llvm_compiler *compiler;
    pthread_t thread;
} worker;

static void release_jobs(void *resource)
{
    const job_queue *queue = resource;
    for (size_t i = 0; i < queue->count; i++) {
        free(queue->jobs[i].object.bytes);
        weir_status_free(queue->jobs[i].status);
    }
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

static job_queue *new_queue(arena *a, const kir_kernel *kernels, size_t count)
{
    job_queue *queue = ARENA_NEW(a, job_queue);
    queue->jobs = ARENA_ARRAY(a, job, count);
    queue->largest_first = ARENA_ARRAY(a, job *, count);
    queue->count = count;
    for (size_t i = 0; i < count; i++) {
        queue->jobs[i].kernel = &kernels[i];
        queue->largest_first[i] = &queue->jobs[i];
    }
    qsort((void *)queue->largest_first, count, sizeof(job *), larger_first);
    arena_defer(a, release_jobs, queue);
    return queue;
}

/* Returns false if no job was left. */
static bool compile_next(const worker *w)
{
    size_t next = atomic_fetch_add_explicit(&w->queue->taken, 1, memory_order_relaxed);
    if (next >= w->queue->count)
        return false;
    job *j = w->queue->largest_first[next];
    j->status = llvm_compile(w->compiler, j->kernel, LLVM_OBJECT, &j->object);
    atomic_fetch_add_explicit(&w->queue->done, 1, memory_order_relaxed);
    return true;
}

static void *compile_rest(void *w)
{
    while (compile_next(w))
        ;
    return NULL;
}

static void report_progress(const job_queue *queue, const code_options *options)
{
    if (options->progress)
        options->progress(options->context,
                          atomic_load_explicit(&queue->done, memory_order_relaxed), queue->count);
}

/* The caller is the first worker. It must not use an arena while the others run, since running out
 * of memory would jump past their joins. */
static void run_workers(worker *workers, size_t count, const code_options *options)
{
    size_t running = 1;
    while (running < count &&
           pthread_create(&workers[running].thread, NULL, compile_rest, &workers[running]) == 0)
        running++;
    do
        report_progress(workers->queue, options);
    while (compile_next(workers));
    for (size_t i = 1; i < running; i++)
        pthread_join(workers[i].thread, NULL);
    report_progress(workers->queue, options);
}

static weir_status compile_and_link(arena *scratch, const cpu_target *target, job_queue *queue,
                                    const code_options *options, code_image *image)
{
    size_t worker_count = (size_t)clamp_i64(options->thread_count, 1, (int64_t)queue->count);
    worker *workers = ARENA_ARRAY(scratch, worker, worker_count);
    for (size_t i = 0; i < worker_count; i++) {
        workers[i].queue = queue;
        TRY(new_compiler(scratch, target, &workers[i].compiler));
    }
    run_workers(workers, worker_count, options);

    for (size_t i = 0; i < queue->count; i++) {
        const job *j = &queue->jobs[i];
        if (j->status)
            return status_copy(j->status);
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
        compile_and_link(scratch, target, new_queue(scratch, kernels, count), options, out_image);
    arena_free(scratch);
    return status;
}

weir_status print_assembly(buffer *out, const cpu_target *target, const kir_kernel *kernel)
{
    llvm_compiler *compiler;
    llvm_output text;
    TRY(new_compiler(out->arena, target, &compiler));
    TRY(llvm_compile(compiler, kernel, LLVM_ASSEMBLY, &text));
    arena_defer(out->arena, free, text.bytes);
    buffer_append(out, text.bytes, text.size);
    return NULL;
}
