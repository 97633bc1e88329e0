/* Hashes the weights in pieces on all cores, then those hashes with a description of the rest. */
#include "codegen/cache_key.h"

#include "codegen/cpu/llvm.h"
#include "codegen/source_pages.h"
#include "ir/describe.h"
#include "runtime/base/hash.h"
#include "runtime/base/parallel.h"

#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

enum { PIECE_BYTES = 2 << 20, BYTES_PER_THREAD = 4 << 20 };

/* ---- The compiler's build ----------------------------------------------------------------- */

/* The GNU build id of the program or library in which some code lies. */
typedef struct build_id {
    uintptr_t code;
    ir_span id;
} build_id;

static ir_span find_id_note(const char *notes, size_t size, size_t alignment)
{
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const void *)(notes + at);
        size_t contents = align_up(at + sizeof *note + note->n_namesz, alignment);
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(note + 1, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0)
            return (ir_span){notes + contents, note->n_descsz};
        at = align_up(contents + note->n_descsz, alignment);
    }
    return (ir_span){0};
}

static int search_object(struct dl_phdr_info *object, __attribute__((unused)) size_t size,
                         void *context)
{
    build_id *wanted = context;
    const ElfW(Phdr) *first = object->dlpi_phdr, *end = first + object->dlpi_phnum;
    bool has_code = false;
    for (const ElfW(Phdr) *s = first; s < end; s++)
        has_code |=
            s->p_type == PT_LOAD && wanted->code - (object->dlpi_addr + s->p_vaddr) < s->p_memsz;
    for (const ElfW(Phdr) *s = first; has_code && s < end && !wanted->id.size; s++)
        if (s->p_type == PT_NOTE)
            wanted->id = find_id_note((const char *)(object->dlpi_addr + s->p_vaddr), s->p_memsz,
                                      s->p_align == 8 ? 8 : 4);
    return has_code;
}

static build_id builds[2]; /* Weir's and LLVM's, which are one if it is linked statically */

static void find_builds(void)
{
    builds[0].code = (uintptr_t)find_builds;
    builds[1].code = llvm_code_address();
    for (size_t i = 0; i < COUNT_OF(builds); i++)
        dl_iterate_phdr(search_object, &builds[i]);
}

static const build_id *known_builds(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_builds);
    return builds;
}

weir_status cache_key_check_build(void)
{
    for (size_t i = 0; i < COUNT_OF(builds); i++)
        if (!known_builds()[i].id.size)
            return status_new(
                WEIR_UNSUPPORTED,
                "%s was linked without --build-id, so its builds cannot be told apart",
                i ? "LLVM" : "Weir");
    return NULL;
}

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
        const int64_t tuning[] = {t->tile_rows, t->tile_vectors, t->l1_bytes, t->l2_bytes};
        put_bytes(out, tuning, sizeof tuning);
    }
}

static void put_settings(buffer *out, const weir_options *options)
{
    for (size_t i = 0; i < COUNT_OF(builds); i++)
        put_bytes(out, known_builds()[i].id.bytes, known_builds()[i].id.size);
    target_list targets = options_targets(options);
    put_targets(out, &targets);
    for (const fixed_dim *dim = options->dims; dim; dim = dim->next) {
        put_text(out, dim->name);
        put_bytes(out, &dim->size, sizeof dim->size);
    }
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
    put_settings(&description.structure, h->options);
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
