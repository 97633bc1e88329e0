/* Computes each weight straight into the executable, then closes the gaps that repeats leave. */
#include "codegen/weights.h"

#include "codegen/source_pages.h"
#include "ir/eval.h"
#include "runtime/base/hash.h"
#include "runtime/base/parallel.h"

#include <stdlib.h>
#include <string.h>

enum { BYTES_PER_THREAD = 1 << 20 }; /* less is not worth starting one for */

typedef struct {
    uint64_t size, hash;
} weight_key;

typedef struct {
    const table_constant *constant;
    char *bytes;
    weight_key key;
} weight;

typedef struct {
    VEC(weight) weights;
    weight **largest_first; /* so that the threads finish together, and sources go early */
    source_pages pages;
    const weir_options *options;
} packing;

typedef struct {
    arena *scratch;
    const weight *weight;
} evaluation;

static weir_status evaluate(void *context)
{
    const evaluation *e = context;
    return ir_evaluate_constant(e->scratch, e->weight->constant->node, e->weight->bytes);
}

static weir_status compute_weight(void *context, size_t item, __attribute__((unused)) int thread)
{
    packing *p = context;
    weight *w = p->largest_first[item];
    evaluation e = {arena_new_root(), w};
    weir_status status = e.scratch ? arena_guard(evaluate, &e) : status_out_of_memory();
    arena_free(e.scratch);
    TRY(status);
    source_pages_note_read(&p->pages, w->constant->size);
    w->key = (weight_key){w->constant->size, hash_block(w->bytes, w->constant->size)};
    return NULL;
}

static void report_progress(void *context, size_t done, size_t total)
{
    options_report(((const packing *)context)->options, "packing weights", done, total);
}

/* Small weights are the ones that repeat, and that targets with different panels share. With all
 * of them last, closing their gaps moves little, and a loader finds them in few blocks. */
static void list_weights(const weight_store *store, const tables *t, packing *p)
{
    char *end = store->bytes + store->size;
    for (int are_small = 0; are_small <= 1; are_small++) {
        for (size_t i = 0; i < t->constants.count; i++) {
            const table_constant *constant = &t->constants.items[i];
            if ((constant->size < FORMAT_BLOCK) != are_small)
                continue;
            VEC_PUSH(store->arena, &p->weights, (weight){.constant = constant, .bytes = end});
            end += align_up(constant->size, FORMAT_ALIGNMENT);
        }
    }
}

static int larger_first(const void *a, const void *b)
{
    const weight *x = *(weight *const *)a, *y = *(weight *const *)b;
    if (x->constant->size != y->constant->size)
        return x->constant->size < y->constant->size ? 1 : -1;
    return (x > y) - (x < y);
}

static weight **order_work(arena *a, const packing *p)
{
    weight **order = ARENA_ARRAY(a, weight *, p->weights.count);
    for (size_t i = 0; i < p->weights.count; i++)
        order[i] = &p->weights.items[i];
    qsort((void *)order, p->weights.count, sizeof(weight *), larger_first);
    return order;
}

/* Returns the weight's place in the store. */
static uint64_t keep(weight_store *store, const weight *w)
{
    const char *equal = map_get(&store->stored, &w->key, sizeof w->key);
    if (equal && memcmp(equal, w->bytes, w->key.size) == 0)
        return (uint64_t)(equal - store->bytes);

    uint64_t place = store->size, padded_size = align_up(w->key.size, FORMAT_ALIGNMENT);
    if (w->bytes != store->bytes + place)
        memmove(store->bytes + place, w->bytes, padded_size);
    map_put(store->arena, &store->stored, &w->key, sizeof w->key, store->bytes + place);
    store->size += padded_size;
    return place;
}

weir_status weights_add(weight_store *store, tables *t, const weir_options *options)
{
    packing p = {.pages = source_pages_of(store->source), .options = options};
    list_weights(store, t, &p);
    p.largest_first = order_work(store->arena, &p);
    int thread_count = (int)clamp_i64((int64_t)(t->constant_bytes / BYTES_PER_THREAD), 1,
                                      options_thread_count(options));
    TRY(parallel_run(
        &(parallel_work){p.weights.count, thread_count, compute_weight, report_progress, &p}));
    source_pages_drop(store->source);

    uint64_t written = store->size + t->constant_bytes;
    format_buffer *buffers = TABLES_ROWS(t, FORMAT_BUFFERS, format_buffer);
    for (size_t i = 0; i < p.weights.count; i++)
        buffers[p.weights.items[i].constant->buffer].place = keep(store, &p.weights.items[i]);
    memset(store->bytes + store->size, 0, written - store->size);
    return NULL;
}
