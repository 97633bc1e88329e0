/* Writes each checkpoint on a thread of its own, which is in no pool. So a save that waits for its
 * values, or for a slow disk, holds up only later saves to the same file. */
#include "runtime/base/file.h"
#include "runtime/base/fork.h"
#include "runtime/base/parallel.h"
#include "runtime/base/quote.h"
#include "runtime/checkpoint/load.h"
#include "runtime/files/layout.h"
#include "runtime/pending.h"
#include "runtime/run.h"

#include <string.h>
#include <unistd.h>

enum {
    MAX_UNFINISHED = 4,      /* each of which may keep a copy of every value alive */
    SLICE_NS = 20 * 1000000, /* how long a wait goes without looking round */
    CHUNK_BYTES = 4 << 20,   /* how much is written between two looks for a cancellation */
};

typedef struct save save;
struct save {
    arena *arena; /* holds all of it */
    const char *path;
    char target[PATH_MAX];
    weir_checkpoint_format format;
    array_list arrays;
    metadata_list metadata;
    weir_run *run, *snapshot;
    save *next;
    int descriptor; /* of the file while that is open, for the child of a fork to close */
};

/* ---- The unfinished saves, oldest first --------------------------------------------------- */

/* Held only to read or change the list, and across a fork. */
static pthread_mutex_t saves_lock = PTHREAD_MUTEX_INITIALIZER;
static save *saves;

static void lock_saves(void)
{
    pthread_mutex_lock(&saves_lock);
}

static void unlock_saves(void)
{
    pthread_mutex_unlock(&saves_lock);
}

/* They are the parent's to finish. A child that kept their files open would keep them on disk. */
static void forget_saves(void)
{
    for (const save *s = saves; s; s = s->next)
        if (s->descriptor >= 0)
            close(s->descriptor);
    saves = NULL;
    unlock_saves();
}

AT_LOAD static void add_fork_handlers(void)
{
    pthread_atfork(lock_saves, unlock_saves, forget_saves);
}

/* Lists the save and gives NULL, or without room gives the oldest one's run, retained. */
static weir_run *enlist_or_find_oldest(save *s)
{
    lock_saves();
    save **link = &saves;
    int count = 0;
    for (; *link; link = &(*link)->next)
        count++;
    weir_run *oldest = count < MAX_UNFINISHED ? NULL : saves->run;
    if (oldest)
        run_retain(oldest);
    else
        *link = s;
    unlock_saves();
    return oldest;
}

static void delist(const save *s)
{
    lock_saves();
    save **link = &saves;
    while (*link != s)
        link = &(*link)->next;
    *link = s->next;
    unlock_saves();
}

static bool is_listed(const weir_run *run)
{
    lock_saves();
    const save *s = saves;
    while (s && s->run != run)
        s = s->next;
    unlock_saves();
    return s;
}

/* The run of an earlier save to the same file, retained; NULL if there is none. */
static weir_run *find_predecessor(const save *s)
{
    lock_saves();
    const save *earlier = saves;
    while (strcmp(earlier->target, s->target) != 0)
        earlier = earlier->next;
    weir_run *run = earlier == s ? NULL : earlier->run;
    if (run)
        run_retain(run);
    unlock_saves();
    return run;
}

/* ---- The writing thread ------------------------------------------------------------------- */

static weir_status check_not_cancelled(const save *s)
{
    return pending_is_cancelled(s->run) ? status_new(WEIR_CANCELLED, "the save was cancelled")
                                        : NULL;
}

static weir_status await_snapshot(const save *s)
{
    for (;;) {
        TRY(check_not_cancelled(s));
        weir_status status = weir_run_wait_for(s->snapshot, SLICE_NS);
        if (weir_status_code(status) != WEIR_TIMED_OUT)
            return status;
        weir_status_free(status);
    }
}

static weir_status await_predecessors(const save *s)
{
    for (weir_run *earlier; (earlier = find_predecessor(s));) {
        weir_status_free(weir_run_wait_for(earlier, SLICE_NS));
        weir_run_release(earlier);
        TRY(check_not_cancelled(s));
    }
    return NULL;
}

/* No one else has the snapshot, so a copy on the host may take a value's place in it. */
static weir_status bring_to_host(weir_tensor **value)
{
    weir_tensor *copy;
    TRY(tensor_to_device(*value, DEVICE_CPU, &copy));
    weir_tensor_release(*value);
    *value = copy;
    return NULL;
}

static weir_status lay_out(save *s, piece_list *pieces)
{
    for (size_t i = 0; i < s->arrays.count; i++) {
        TRY(check_not_cancelled(s));
        TRY(bring_to_host(&s->snapshot->outputs[i]));
        const weir_tensor *value = weir_run_output(s->snapshot, i);
        named_array *array = &s->arrays.items[i];
        array->dtype = weir_tensor_dtype(value);
        array->rank = weir_tensor_rank(value);
        array->dims = weir_tensor_dims(value);
        array->byte_count = weir_tensor_byte_count(value);
        array->data = weir_tensor_data(value);
    }
    return s->format == WEIR_SAFETENSORS
               ? layout_safetensors(s->arena, &s->arrays, &s->metadata, pieces)
               : layout_params(s->arena, &s->arrays, pieces);
}

static weir_status check_written(int error)
{
    return error ? status_from_errno(error, "cannot write the file") : NULL;
}

static weir_status fill_and_commit(const save *s, const piece_list *pieces, staged_file *file)
{
    for (size_t i = 0; i < pieces->count; i++) {
        file_piece piece = pieces->items[i];
        for (size_t done = 0; done < piece.size; done += CHUNK_BYTES) {
            TRY(check_not_cancelled(s));
            size_t size = piece.size - done < CHUNK_BYTES ? piece.size - done : CHUNK_BYTES;
            TRY(check_written(
                file_write_all(file->descriptor, (const char *)piece.bytes + done, size)));
        }
    }
    TRY(check_written(staged_flush(file)));
    TRY(check_not_cancelled(s));
    return check_written(staged_commit(file));
}

static void set_descriptor(save *s, int descriptor)
{
    lock_saves();
    s->descriptor = descriptor;
    unlock_saves();
}

static weir_status write_file(void *context)
{
    save *s = context;
    piece_list pieces = {0};
    TRY(await_snapshot(s));
    TRY(lay_out(s, &pieces));
    TRY(await_predecessors(s));

    staged_file file;
    weir_status status = check_written(staged_open(&file, s->target));
    set_descriptor(s, file.descriptor);
    if (!status)
        status = fill_and_commit(s, &pieces, &file);
    set_descriptor(s, -1);
    staged_close(&file);
    return status;
}

/* The save leaves the list first, so that whoever hears of its end finds room for another. */
static void finish(save *s, weir_status status)
{
    weir_run *run = s->run;
    weir_run_release(s->snapshot);
    delist(s);
    arena_free(s->arena);
    pending_finish(run, status);
}

static void *write_and_finish(void *context)
{
    save *s = context;
    pthread_detach(pthread_self());
    finish(s, status_context(arena_guard(write_file, s), "while saving %s", s->path));
    return NULL;
}

/* ---- Asking ------------------------------------------------------------------------------- */

typedef struct {
    const char *path;
    weir_checkpoint_format format;
    const char *const *names;
    weir_variable *const *variables;
    size_t count;
    const char *const *metadata;
    arena *arena;
    save *save;
} request;

static weir_status check_utf8(arena *a, const char *what, const char *text)
{
    if (text_is_utf8(text))
        return NULL;
    return status_new(WEIR_INVALID_ARGUMENT, "the %s %s is not UTF-8, as safetensors needs", what,
                      quote_name(a, text));
}

static weir_status copy_names(const request *r, save *s)
{
    arena *a = s->arena;
    TRY(checkpoint_check_names(a, r->names, r->variables, r->count));
    for (size_t i = 0; i < r->count; i++) {
        if (r->format == WEIR_SAFETENSORS) {
            TRY(check_utf8(a, "name", r->names[i]));
            if (strcmp(r->names[i], SAFETENSORS_METADATA) == 0)
                return status_new(WEIR_INVALID_ARGUMENT,
                                  "safetensors reserves the name \"" SAFETENSORS_METADATA "\"");
        }
        VEC_PUSH(a, &s->arrays, (named_array){.name = arena_printf(a, "%s", r->names[i])});
    }
    return NULL;
}

static weir_status copy_metadata(const char *const *pair, save *s)
{
    arena *a = s->arena;
    for (map seen = {0}; pair && pair[0]; pair += 2) {
        if (s->format != WEIR_SAFETENSORS)
            return status_new(WEIR_INVALID_ARGUMENT, "an MXNet file cannot hold metadata");
        if (!pair[1] || map_get(&seen, pair[0], strlen(pair[0])))
            return status_new(WEIR_INVALID_ARGUMENT, "the metadata key %s has %s",
                              quote_name(a, pair[0]), pair[1] ? "two values" : "no value");
        map_put(a, &seen, pair[0], strlen(pair[0]), pair[1]);
        for (int i = 0; i < 2; i++) {
            TRY(check_utf8(a, "metadata", pair[i]));
            VEC_PUSH(a, &s->metadata, arena_printf(a, "%s", pair[i]));
        }
    }
    return NULL;
}

static weir_status prepare(void *context)
{
    request *r = context;
    if (r->format != WEIR_SAFETENSORS && r->format != WEIR_MXNET_PARAMS)
        return status_new(WEIR_INVALID_ARGUMENT, "%d is not a checkpoint format", (int)r->format);
    save *s = r->save = ARENA_NEW(r->arena, save);
    *s = (save){.arena = r->arena, .format = r->format, .descriptor = -1};
    s->path = arena_printf(s->arena, "%s", r->path);
    TRY(copy_names(r, s));
    TRY(copy_metadata(r->metadata, s));
    /* Now, since the process may change its folder before the file is written. */
    TRY(check_written(file_locate(r->path, s->target)));
    return pending_create(&s->run);
}

/* It waits on a run, so that a callback or a custom operator is treated as in any other wait. */
static weir_status enlist(save *s, int64_t nanoseconds)
{
    int64_t left = nanoseconds < 0 ? INT64_MAX : nanoseconds;
    TRY(weir_wait_for_room(left));
    for (weir_run *oldest; (oldest = enlist_or_find_oldest(s));) {
        int64_t slice = min_i64(left, SLICE_NS);
        left -= slice;
        weir_status status = slice ? weir_run_wait_for(oldest, slice) : NULL;
        bool may_not_wait = weir_status_code(status) == WEIR_UNSUPPORTED && is_listed(oldest);
        weir_run_release(oldest);
        if (may_not_wait)
            return status;
        weir_status_free(status);
        if (!slice)
            return status_new(WEIR_TIMED_OUT, "%d earlier saves are unfinished", MAX_UNFINISHED);
    }
    return NULL;
}

static weir_status start(const request *r, int64_t nanoseconds, weir_run **out_run)
{
    save *s = r->save;
    weir_run *run = s->run;
    weir_status status = enlist(s, nanoseconds);
    if (status) {
        arena_free(s->arena);
        pending_finish(run, NULL);
    } else {
        pthread_t thread;
        status = weir_fetch(r->variables, r->count, &s->snapshot);
        if (!status && !thread_start(&thread, write_and_finish, s))
            status = status_new(WEIR_SYSTEM_ERROR, "cannot start a thread to write the file");
        if (status)
            finish(s, NULL);
    }
    if (status)
        weir_run_release(run);
    else
        *out_run = run;
    return status;
}

weir_status weir_checkpoint_save(const char *path, weir_checkpoint_format format,
                                 const char *const *names, weir_variable *const *variables,
                                 size_t count, const char *const *metadata, int64_t nanoseconds,
                                 weir_run **out_run)
{
    *out_run = NULL;
    if (!path)
        return status_new(WEIR_INVALID_ARGUMENT, "the path is NULL");
    request r = {path, format, names, variables, count, metadata, .arena = arena_new_root()};
    if (!r.arena)
        return status_out_of_memory();
    weir_status status = arena_guard(prepare, &r);
    if (status)
        arena_free(r.arena);
    else
        status = start(&r, nanoseconds, out_run);
    return status_context(status, "while saving %s", path);
}
