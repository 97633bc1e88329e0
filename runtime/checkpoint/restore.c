/* Assigns a checkpoint's tensors to variables, or else says which of them do not fit. */
#include "runtime/base/quote.h"
#include "runtime/checkpoint/load.h"
#include "runtime/engine/assign.h"
#include "runtime/run.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_LISTED = 20 };

/* It lives until the run's turn comes, since only then are the variables' values known. */
typedef struct {
    arena *arena; /* holds all of it */
    size_t count;
    const char **names;
    weir_tensor **values; /* which the run retains */
    weir_tensor *const *old_values;
    buffer differences;
    size_t difference_count;
} restoring;

static void note(restoring *r, const char *name, const char *difference)
{
    if (r->difference_count++ < MAX_LISTED)
        buffer_printf(&r->differences, "\n  %s %s", quote_name(r->arena, name), difference);
}

static weir_status report(restoring *r)
{
    if (r->difference_count > MAX_LISTED)
        buffer_printf(&r->differences, "\n  and %zu more", r->difference_count - MAX_LISTED);
    if (r->difference_count == 0)
        return NULL;
    return status_append(
        status_new(WEIR_INVALID_ARGUMENT, "the checkpoint does not fit, so nothing is restored"),
        buffer_text(&r->differences));
}

/* ---- Types and shapes, when the run's turn comes ------------------------------------------ */

static bool is_alike(const weir_tensor *x, const weir_tensor *y)
{
    int rank = weir_tensor_rank(x);
    return weir_tensor_dtype(x) == weir_tensor_dtype(y) && rank == weir_tensor_rank(y) &&
           memcmp(weir_tensor_dims(x), weir_tensor_dims(y), (size_t)rank * sizeof(int64_t)) == 0;
}

static weir_status compare_types(void *context)
{
    restoring *r = context;
    arena *a = r->arena;
    for (size_t i = 0; i < r->count; i++)
        if (r->old_values[i] && !is_alike(r->values[i], r->old_values[i]))
            note(r, r->names[i],
                 arena_printf(a, "is %s in the file, but its variable is %s",
                              quote_type(a, r->values[i]), quote_type(a, r->old_values[i])));
    return report(r);
}

static weir_status check_and_free(void *context, weir_tensor *const *old_values)
{
    restoring *r = context;
    r->old_values = old_values;
    weir_status status = arena_guard(compare_types, r);
    arena_free(r->arena);
    return status;
}

/* ---- Names, at once ----------------------------------------------------------------------- */

typedef struct {
    const weir_checkpoint *checkpoint;
    const char *const *names;
    weir_variable *const *variables;
    size_t count;
    unsigned flags;
    arena *arena;
    restoring *restoring;
} request;

static const checkpoint_entry *find_entry(const request *q, const char *name)
{
    static const char *const prefixes[] = {"", "arg:", "aux:"};
    const checkpoint_entry *entry = NULL;
    for (size_t i = 0; i < COUNT_OF(prefixes) && !entry; i++) {
        const char *key = arena_printf(q->arena, "%s%s", prefixes[i], name);
        entry = map_get(&q->checkpoint->by_name, key, strlen(key));
    }
    return entry;
}

static bool has_same_elements(const weir_tensor *x, const weir_tensor *y)
{
    return is_alike(x, y) &&
           memcmp(weir_tensor_data(x), weir_tensor_data(y), weir_tensor_byte_count(x)) == 0;
}

/* Tied weights are one variable under two names, which is assigned once. */
static void add_assignment(request *q, map *values, size_t index, weir_tensor *value,
                           weir_variable **variables)
{
    restoring *r = q->restoring;
    const weir_tensor *earlier = map_get_pointer(values, q->variables[index]);
    if (earlier) {
        if (!has_same_elements(earlier, value))
            note(r, q->names[index], "differs from another tensor for the same variable");
        return;
    }
    map_put_pointer(r->arena, values, q->variables[index], value);
    variables[r->count] = q->variables[index];
    r->names[r->count] = arena_printf(r->arena, "%s", q->names[index]);
    r->values[r->count++] = value;
}

static weir_status match_names(void *context)
{
    request *q = context;
    arena *a = q->arena;
    const weir_checkpoint *c = q->checkpoint;
    TRY(checkpoint_check_names(a, q->names, q->variables, q->count));
    restoring *r = q->restoring = ARENA_NEW(a, restoring);
    *r = (restoring){.arena = a, .differences.arena = a};
    r->names = ARENA_ARRAY(a, const char *, q->count);
    r->values = ARENA_ARRAY(a, weir_tensor *, q->count);
    weir_variable **variables = ARENA_ARRAY(a, weir_variable *, q->count);

    bool *is_taken = ARENA_ARRAY(a, bool, c->count);
    map values = {0};
    for (size_t i = 0; i < q->count; i++) {
        const checkpoint_entry *entry = find_entry(q, q->names[i]);
        if (entry) {
            is_taken[entry - c->entries] = true;
            add_assignment(q, &values, i, entry->tensor, variables);
        } else {
            note(r, q->names[i], "is not in the file");
        }
    }
    for (size_t i = 0; i < c->count && !(q->flags & WEIR_RESTORE_SUBSET); i++)
        if (!is_taken[i])
            note(r, c->entries[i].name, "has no variable");
    q->variables = variables;
    return report(r);
}

/* The run frees the arena at any moment, so the tensors to release are listed outside it. */
static weir_status assign_at_home(const request *q, weir_run **out_run)
{
    restoring *r = q->restoring;
    size_t count = r->count;
    weir_tensor **placed = (weir_tensor **)calloc(count + 1, sizeof *placed);
    weir_status status = placed ? NULL : status_out_of_memory();
    for (size_t i = 0; !status && i < count; i++) {
        status = tensor_to_device(r->values[i], variable_home(q->variables[i]), &placed[i]);
        r->values[i] = placed[i];
    }
    if (!status)
        status =
            assign_if(q->variables, r->values, count, (assign_check){check_and_free, r}, out_run);
    tensors_release(placed, placed ? count : 0);
    free((void *)placed);
    return status;
}

weir_status weir_checkpoint_restore(const weir_checkpoint *checkpoint, const char *const *names,
                                    weir_variable *const *variables, size_t count, unsigned flags,
                                    weir_run **out_run)
{
    *out_run = NULL;
    if (!checkpoint)
        return status_new(WEIR_INVALID_ARGUMENT, "the checkpoint is NULL");
    if (flags & ~WEIR_RESTORE_SUBSET)
        return status_new(WEIR_INVALID_ARGUMENT, "%#x is not a set of flags for restoring", flags);
    request q = {checkpoint, names, variables, count, flags, .arena = arena_new_root()};
    if (!q.arena)
        return status_out_of_memory();
    weir_status status = arena_guard(match_names, &q);
    if (!status)
        status = assign_at_home(&q, out_run);
    if (status)
        arena_free(q.arena);
    return status;
}
