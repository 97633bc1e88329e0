/* Hashes the weights in pieces on all cores, then those hashes with a description of the rest. */
#include "codegen/cache_key.h"

#include "codegen/cuda/nvrtc.h"
#include "codegen/image.h"
#include "codegen/source_pages.h"
#include "ir/describe.h"
#include "runtime/base/hash.h"
#include "runtime/base/parallel.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { PIECE_BYTES = 2 << 20, BYTES_PER_THREAD = 4 << 20 };

/* ---- Settings ----------------------------------------------------------------------------- */

static void put_bytes(buffer *out, const void *bytes, size_t size)
{
    buffer_append(out, &size, sizeof size);
    if (size)
        buffer_append(out, bytes, size);
}

static void put_text(buffer *out, const char *text)
{
    put_bytes(out, text, strlen(text));
}

/* The rest of a target follows from its name and the build. */
static void put_targets(buffer *out, const target_list *targets)
{
    put_bytes(out, &targets->count, sizeof targets->count);
    for (const cpu_target *t = targets->items; t < targets->items + targets->count; t++) {
        put_text(out, t->name);
        put_text(out, t->tune);
        const int64_t tuning[] = {t->tile_rows, t->tile_vectors, t->l2_bytes,
                                  (int64_t)t->extensions, t->allows_bf16};
        put_bytes(out, tuning, sizeof tuning);
    }
}

static weir_status put_cuda_target(buffer *out, const cuda_target *target)
{
    put_bytes(out, target->architectures, target->count * sizeof *target->architectures);
    if (!target->count)
        return NULL;
    nvrtc compiler;
    TRY(nvrtc_open(&compiler));
    const int settings[] = {target->allows_tf32, compiler.major, compiler.minor};
    put_bytes(out, settings, sizeof settings);
    put_text(out, compiler.path);
    return NULL;
}

static weir_status put_settings(buffer *out, const weir_options *options)
{
    for (image_part part = 0; part < IMAGE_PART_COUNT; part++) {
        size_t size;
        const void *id = image_build_id(part, &size);
        put_bytes(out, id, size);
    }
    target_list targets;
    TRY(options_targets(options, &targets));
    put_targets(out, &targets);
    TRY(put_cuda_target(out, &targets.cuda));
    for (const fixed_dim *dim = options->dims; dim; dim = dim->next) {
        put_text(out, dim->name);
        put_bytes(out, &dim->size, sizeof dim->size);
    }
    return NULL;
}

/* ---- Weights ------------------------------------------------------------------------------ */

typedef struct hashing {
    arena *arena;
    const weir_graph *graph;
    const weir_options *options;
    VEC(ir_span) pieces;
    XXH128_hash_t *piece_hashes;
    source_pages pages;
    XXH128_hash_t result;
} hashing;

static weir_status hash_piece(void *context, size_t item, __attribute__((unused)) int thread)
{
    hashing *h = context;
    ir_span piece = h->pieces.items[item];
    h->piece_hashes[item] = hash_wide(piece.bytes, piece.size);
    source_pages_note_read(&h->pages, piece.size);
    return NULL;
}

static weir_status put_weights(hashing *h, ir_description *description)
{
    size_t total = 0;
    for (size_t i = 0; i < description->weights.count; i++) {
        ir_span weight = description->weights.items[i];
        for (size_t at = 0; at < weight.size; at += PIECE_BYTES) {
            size_t size = (size_t)min_i64(PIECE_BYTES, (int64_t)(weight.size - at));
            VEC_PUSH(h->arena, &h->pieces, (ir_span){weight.bytes + at, size});
        }
        total += weight.size;
    }
    h->piece_hashes = ARENA_ARRAY(h->arena, XXH128_hash_t, h->pieces.count);
    h->pages = source_pages_of(h->graph);
    int64_t useful_threads = (int64_t)(total / BYTES_PER_THREAD);
    int thread_count =
        useful_threads > 1 ? (int)min_i64(useful_threads, options_thread_count(h->options)) : 1;
    TRY(parallel_run(&(parallel_work){h->pieces.count, thread_count, hash_piece, NULL, h}));
    source_pages_drop(h->graph);
    put_bytes(&description->structure, h->piece_hashes, h->pieces.count * sizeof(XXH128_hash_t));
    return NULL;
}

static weir_status hash_everything(void *context)
{
    hashing *h = context;
    ir_description description = ir_describe(h->arena, h->graph);
    TRY(put_weights(h, &description));
    TRY(put_settings(&description.structure, h->options));
    h->result = hash_wide(description.structure.bytes, description.structure.size);
    return NULL;
}

weir_status cache_key_compute(const weir_graph *graph, const weir_options *options,
                              cache_key *out_key)
{
    hashing h = {.arena = arena_new_root(), .graph = graph, .options = options};
    weir_status status = h.arena ? arena_guard(hash_everything, &h) : status_out_of_memory();
    arena_free(h.arena);
    snprintf(out_key->digits, sizeof out_key->digits, "%016" PRIx64 "%016" PRIx64, h.result.high64,
             h.result.low64);
    return status;
}
