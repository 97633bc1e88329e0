/* Lays the tables out in one mapping, and computes each weight straight into its place there. */
#include "codegen/write.h"

#include "ir/eval.h"
#include "runtime/program.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { BYTES_PER_THREAD = 1 << 20 }; /* less is not worth starting one for */

/* The counters are relaxed: starting and joining the threads orders everything else. */
typedef struct weight_queue {
    const tables *t;
    char *destination;
    atomic_size_t taken, done;
} weight_queue;

typedef struct weight_worker {
    weight_queue *queue;
    pthread_t thread;
    arena *scratch;
    const table_constant *constant; /* the last that it took */
    weir_status status;
} weight_worker;

static weir_status evaluate_weight(void *context)
{
    const weight_worker *w = context;
    return ir_evaluate_constant(w->scratch, w->constant->node,
                                w->queue->destination + w->constant->offset);
}

/* Returns false when none is left, or on failure. */
static bool write_next_weight(weight_worker *w)
{
    size_t next = atomic_fetch_add_explicit(&w->queue->taken, 1, memory_order_relaxed);
    if (next >= w->queue->t->constants.count)
        return false;
    w->constant = &w->queue->t->constants.items[next];
    w->scratch = arena_new_root();
    w->status = w->scratch ? arena_guard(evaluate_weight, w) : status_out_of_memory();
    arena_free(w->scratch);
    atomic_fetch_add_explicit(&w->queue->done, 1, memory_order_relaxed);
    return !w->status;
}

static void *write_other_weights(void *worker)
{
    while (write_next_weight(worker))
        ;
    return NULL;
}

static void report_weights(const weight_queue *queue, const weir_options *options)
{
    options_report(options, "packing weights",
                   atomic_load_explicit(&queue->done, memory_order_relaxed),
                   queue->t->constants.count);
}

/* The failure of the earliest constant, which is the one that a single thread would meet. */
static weir_status take_failure(weight_worker *workers, size_t count)
{
    weight_worker *first = workers;
    for (size_t i = 1; i < count; i++)
        if (workers[i].status && (!first->status || workers[i].constant < first->constant))
            first = &workers[i];
    for (size_t i = 0; i < count; i++)
        if (&workers[i] != first)
            weir_status_free(workers[i].status);
    return first->status;
}

/* The caller is the first worker. */
static weir_status write_weights(weight_queue *queue, weight_worker *workers, size_t count,
                                 const weir_options *options)
{
    for (size_t i = 0; i < count; i++)
        workers[i].queue = queue;
    size_t running = 1;
    while (running < count && pthread_create(&workers[running].thread, NULL, write_other_weights,
                                             &workers[running]) == 0)
        running++;
    do
        report_weights(queue, options);
    while (write_next_weight(workers));
    for (size_t i = 1; i < running; i++)
        pthread_join(workers[i].thread, NULL);
    report_weights(queue, options);
    return take_failure(workers, running);
}

static void add_code(tables *t, const code_image *code)
{
    for (size_t i = 0; i < code->kernels.count; i++) {
        const code_kernel *kernel = &code->kernels.items[i];
        TABLES_ADD(t, FORMAT_KERNELS, format_kernel, kernel->offset, kernel->size,
                   tables_string(t, kernel->name));
    }
    for (size_t i = 0; i < code->imports.count; i++) {
        const code_import *import = &code->imports.items[i];
        TABLES_ADD(t, FORMAT_IMPORTS, format_import, tables_string(t, import->name),
                   import->offset);
    }
    t->rows[FORMAT_CODE] = code->bytes;
}

static format_header lay_out(const tables *t, const cpu_target *target)
{
    format_header header = {
        .version = FORMAT_VERSION,
        .arch = FORMAT_ARCH_X86_64,
        .features = target->features,
        .size = sizeof header,
    };
    memcpy(header.magic, FORMAT_MAGIC, sizeof header.magic);
    for (int id = 0; id < FORMAT_TABLE_COUNT; id++) {
        format_table *table = &header.tables[id];
        table->offset = align_up(header.size, FORMAT_ALIGNMENT);
        table->size = id == FORMAT_CONSTANTS ? t->constant_bytes : t->rows[id].size;
        header.size = table->offset + table->size;
    }
    return header;
}

weir_status write_executable(tables *t, const code_image *code, const cpu_target *target,
                             const weir_options *options, mapping *out_bytes)
{
    add_code(t, code);
    format_header header = lay_out(t, target);
    int64_t useful_threads =
        min_i64((int64_t)(t->constant_bytes / BYTES_PER_THREAD), (int64_t)t->constants.count);
    size_t worker_count = (size_t)clamp_i64(useful_threads, 1, options_thread_count(options));
    weight_worker *workers = ARENA_ARRAY(t->arena, weight_worker, worker_count);

    /* No arena is used from here on, so nothing can jump past the mapping or the threads. */
    TRY(status_context(mapping_allocate(header.size, out_bytes), "for the executable's weights"));
    char *bytes = out_bytes->bytes;
    memcpy(bytes, &header, sizeof header);
    for (int id = 0; id < FORMAT_TABLE_COUNT; id++)
        if (t->rows[id].size)
            memcpy(bytes + header.tables[id].offset, t->rows[id].bytes, t->rows[id].size);

    weight_queue queue = {.t = t, .destination = bytes + header.tables[FORMAT_CONSTANTS].offset};
    weir_status status = write_weights(&queue, workers, worker_count, options);
    if (status)
        mapping_close(out_bytes);
    else
        format_seal(bytes, header.size);
    return status;
}
