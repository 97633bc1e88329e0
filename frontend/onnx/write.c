/* Writes a model again with other elements in some of its tensors. All else is copied as it is,
 * with whatever fields Weir does not know.
 *
 * External data goes to one file that is named after its contents, so the earlier model's data is
 * never written over, and renaming the model changes both at once. */
#include "frontend/onnx/stored.h"
#include "runtime/base/buffer.h"
#include "runtime/base/hash.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { INITIALIZER = 5, NAME = 8, RAW_DATA = 9, EXTERNAL_DATA = 13, DATA_LOCATION = 14 };
enum { ALIGNMENT = 4096, HASH_DIGITS = 16 };

typedef struct piece {
    const void *bytes;
    size_t size;
} piece;

/* A file, whose large parts stay where they are. */
typedef struct pieces {
    VEC(piece) list;
    size_t size;
} pieces;

typedef struct edit {
    const stored_tensor *tensor;
    const void *elements;
    size_t offset; /* in the external data */
} edit;

typedef struct writer {
    arena *arena;
    pb_source source;
    VEC(edit) edits; /* in the file's order */
    size_t next_edit;
    const char *location;
    pieces model, data;
} writer;

static void add(writer *w, pieces *file, const void *bytes, size_t size)
{
    piece none = {0},
          *last = file->list.count > 0 ? &file->list.items[file->list.count - 1] : &none;
    if (last->size && (const char *)last->bytes + last->size == bytes)
        last->size += size;
    else
        VEC_PUSH(w->arena, &file->list, (piece){bytes, size});
    file->size += size;
}

/* ---- Messages ----------------------------------------------------------------------------- */

static size_t encode_varint(uint8_t *out, uint64_t bits)
{
    size_t size = 0;
    for (; bits >= 0x80; bits >>= 7)
        out[size++] = (uint8_t)(bits | 0x80);
    out[size++] = (uint8_t)bits;
    return size;
}

/* A tag, and a number or a length. */
static piece encode_head(writer *w, uint32_t number, pb_wire wire, uint64_t bits)
{
    uint8_t *bytes = ARENA_ARRAY(w->arena, uint8_t, 20);
    size_t size = encode_varint(bytes, (uint64_t)number << 3 | wire);
    return (piece){bytes, size + encode_varint(bytes + size, bits)};
}

typedef struct open_field {
    size_t head, start;
} open_field;

static open_field begin_field(writer *w)
{
    VEC_PUSH(w->arena, &w->model.list, (piece){0});
    return (open_field){w->model.list.count - 1, w->model.size};
}

static void end_field(writer *w, open_field field, uint32_t number)
{
    piece head = encode_head(w, number, PB_BYTES, w->model.size - field.start);
    w->model.list.items[field.head] = head;
    w->model.size += head.size;
}

static void add_field(writer *w, uint32_t number, const void *bytes, size_t size)
{
    piece head = encode_head(w, number, PB_BYTES, size);
    add(w, &w->model, head.bytes, head.size);
    add(w, &w->model, bytes, size);
}

static void add_external_entry(writer *w, const char *key, const char *value)
{
    open_field entry = begin_field(w);
    add_field(w, 1, key, strlen(key));
    add_field(w, 2, value, strlen(value));
    end_field(w, entry, EXTERNAL_DATA);
}

static void add_tensor(writer *w, const edit *e)
{
    const uint32_t element_fields = 1 << 4 | 1 << 5 | 1 << 7 | 1 << RAW_DATA | 1 << 10 | 1 << 11 |
                                    1 << EXTERNAL_DATA | 1 << DATA_LOCATION;
    const stored_tensor *s = e->tensor;
    pb_cursor message = {&w->source, s->start, s->end, .depth = 1};
    size_t start = message.at;
    for (pb_field f; pb_next(&message, &f); start = message.at)
        if (!(f.number < 32 && element_fields >> f.number & 1) && !(f.number == NAME && s->name))
            add(w, &w->model, w->source.bytes + start, message.at - start);
    if (s->name)
        add_field(w, NAME, s->stored_name, strlen(s->stored_name));
    if (!s->is_external) {
        add_field(w, RAW_DATA, e->elements, s->byte_count);
        return;
    }
    add_external_entry(w, "location", w->location);
    add_external_entry(w, "offset", arena_printf(w->arena, "%zu", e->offset));
    add_external_entry(w, "length", arena_printf(w->arena, "%zu", s->byte_count));
    piece place = encode_head(w, DATA_LOCATION, PB_VARINT, 1);
    add(w, &w->model, place.bytes, place.size);
}

/* Whatever holds an edit is a message that the parser went into, so the depth is limited. */
static void add_message(writer *w, pb_cursor message)
{
    size_t start = message.at;
    for (pb_field f; pb_next(&message, &f); start = message.at) {
        const edit *e = w->next_edit < w->edits.count ? &w->edits.items[w->next_edit] : NULL;
        if (!e || e->tensor->replaced_end > message.at) {
            add(w, &w->model, w->source.bytes + start, message.at - start);
            continue;
        }
        open_field field = begin_field(w);
        if (e->tensor->replaced_start == f.payload.at) {
            w->next_edit++;
            add_tensor(w, e);
            end_field(w, field, e->tensor->start == f.payload.at ? f.number : INITIALIZER);
        } else {
            add_message(w, pb_message(&f));
            end_field(w, field, f.number);
        }
    }
}

static int compare_edits(const void *a, const void *b)
{
    size_t x = ((const edit *)a)->tensor->replaced_start;
    size_t y = ((const edit *)b)->tensor->replaced_start;
    return (x > y) - (x < y);
}

/* Also lays out the external data, and returns its hash. */
static uint64_t list_edits(writer *w, const import_training *training, const void *const *values)
{
    static const char zeros[ALIGNMENT];
    uint64_t hashes[2] = {0};
    for (size_t i = 0; i < training->tensors.count; i++) {
        const stored_tensor *s = training->tensors.items[i];
        edit e = {s, values[i] ? values[i] : s->data, align_up(w->data.size, ALIGNMENT)};
        if (values[i] || s->is_external || s->replaced_start != s->start)
            VEC_PUSH(w->arena, &w->edits, e);
        if (s->is_external) {
            add(w, &w->data, zeros, e.offset - w->data.size);
            add(w, &w->data, e.elements, s->byte_count);
            hashes[1] = hash_block(e.elements, s->byte_count);
            hashes[0] = hash_block(hashes, sizeof hashes);
        }
    }
    if (w->edits.count)
        qsort(w->edits.items, w->edits.count, sizeof(edit), compare_edits);
    return hashes[0];
}

/* ---- Files -------------------------------------------------------------------------------- */

static int stage(staged_file *staged, const char *path, const pieces *file)
{
    int error = staged_open(staged, path);
    for (size_t i = 0; i < file->list.count && !error; i++)
        error =
            file_write_all(staged->descriptor, file->list.items[i].bytes, file->list.items[i].size);
    return error ? error : staged_flush(staged);
}

/* STEM.HASH.data */
static bool is_data_of(const char *name, const char *stem)
{
    size_t length = strlen(stem);
    return !strncmp(name, stem, length) && name[length] == '.' &&
           strspn(name + length + 1, "0123456789abcdef") == HASH_DIGITS &&
           !strcmp(name + length + 1 + HASH_DIGITS, ".data");
}

/* The lock keeps two writers from removing each other's data. */
static int write_with_data(const writer *w, const char *path, const char *stem)
{
    const char *data_path = arena_printf(w->arena, "%.*s%s", (int)(stem - path), path, w->location);
    DIR *folder = opendir(arena_printf(w->arena, "%.*s.", (int)(stem - path), path));
    staged_file model = {.descriptor = -1}, data = {.descriptor = -1};
    int error = stage(&model, path, &w->model);
    error = error ? error : stage(&data, data_path, &w->data);
    while (folder && flock(dirfd(folder), LOCK_EX) != 0 && errno == EINTR)
        continue;
    error = error ? error : staged_commit(&data);
    error = error ? error : staged_commit(&model);
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream. */
    for (const struct dirent *entry; folder && !error && (entry = readdir(folder));)
        if (is_data_of(entry->d_name, stem) && strcmp(entry->d_name, w->location) != 0)
            unlinkat(dirfd(folder), entry->d_name, 0);
    if (folder) {
        flock(dirfd(folder), LOCK_UN); /* which the child of a fork would otherwise keep */
        closedir(folder);
    }
    staged_close(&data);
    staged_close(&model);
    return error;
}

weir_status onnx_write(arena *a, const void *bytes, size_t size, const import_training *training,
                       const void *const *values, const char *path)
{
    writer w = {a, .source = {.bytes = bytes, .size = size}};
    const char *slash = strrchr(path, '/'), *stem = slash ? slash + 1 : path;
    w.location = arena_printf(a, "%s.%016" PRIx64 ".data", stem, list_edits(&w, training, values));
    add_message(&w, pb_open(&w.source));
    TRY(w.source.error);
    if (w.model.size > INT32_MAX)
        return status_new(WEIR_UNSUPPORTED, "the model would pass ONNX's limit of 2 GiB");

    int error;
    if (w.data.list.count) {
        error = write_with_data(&w, path, stem);
    } else {
        staged_file model;
        error = stage(&model, path, &w.model);
        error = error ? error : staged_commit(&model);
        staged_close(&model);
    }
    return error ? status_from_errno(error, "cannot write %s", path) : NULL;
}
