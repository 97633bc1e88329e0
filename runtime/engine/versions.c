/* Makes and frees variables, and grants the accesses to them in order.
 *
 * A read waits for its version's write alone, so readers never wait for each other. A write waits
 * for the `holds` of the version before it, to which three parties add, in any order:
 *
 *     that version's write, when it ends    -GUARD - the variable's reads before it
 *     each of its reads, when it ends       -1
 *     the next write, when it is requested  -GUARD + the variable's reads before that
 *
 * They sum to zero with the first value, and no part of them does. Each addition releases and
 * acquires, so whoever reaches zero has seen all that the others did. */
#include "runtime/engine/internal.h"

#include <stdlib.h>

#define GUARD (INT64_C(1) << 61)

/* In `readers`, in place of the list. */
static sync_link written_mark;

void version_reset(version *v)
{
    *v = (version){.holds = {2 * GUARD}};
}

/* Consumes `error`. NULL without memory. */
static version *make_written_version(uint64_t reads, weir_status error)
{
    version *v = malloc(sizeof *v);
    if (v)
        *v = (version){.readers = {&written_mark}, .holds = {GUARD - reads}, .error = error};
    else
        weir_status_free(error);
    return v;
}

static void free_version(version *v)
{
    weir_status_free(v->error);
    free(v);
}

static bool is_inherited(uint64_t last)
{
    return stamped_number(last) != (uint16_t)fork_generation;
}

/* ---- Variables ---------------------------------------------------------------------------- */

static weir_status create(weir_tensor *value, bool is_in_place, weir_variable **out_variable)
{
    weir_variable *variable = allocate_lines(sizeof *variable);
    version *first = variable ? make_written_version(1, NULL) : NULL;
    if (!first) {
        free(variable);
        return status_out_of_memory();
    }
    if (value)
        weir_tensor_retain(value);
    *variable = (weir_variable){.last = {stamp_version(first)},
                                .reads = {1},
                                .references = {1},
                                .fresh_bytes = {value ? value->byte_count : 0},
                                .value = value,
                                .is_in_place = is_in_place,
                                .home = value ? value->device : DEVICE_ANY};
    *out_variable = variable;
    return NULL;
}

weir_status weir_variable_create(weir_tensor *value, weir_variable **out_variable)
{
    *out_variable = NULL;
    return create(value, false, out_variable);
}

weir_status weir_variable_create_in(weir_tensor *memory, weir_variable **out_variable)
{
    *out_variable = NULL;
    if (!memory)
        return status_new(WEIR_INVALID_ARGUMENT, "the memory of a variable is NULL");
    if (memory->device != DEVICE_CPU)
        return status_new(WEIR_UNSUPPORTED, "the memory of a variable must be on the CPU, not %s",
                          device_name(memory->device));
    return create(memory, true, out_variable);
}

int variable_home(const weir_variable *variable)
{
    return variable->home;
}

static void free_variable(weir_variable *variable, version *last)
{
    weir_tensor_release(variable->value);
    free_version(last);
    free(variable);
}

void weir_variable_retain(weir_variable *variable)
{
    sync_add(&variable->references, 1);
}

/* Operations hold no references: the last release is the variable's last write, and waits its turn.
 */
void weir_variable_release(weir_variable *variable)
{
    if (!variable || !sync_count_down(&variable->references))
        return;
    uint64_t last = sync_load(&variable->last);
    version *v = stamped_pointer(last);
    if (is_inherited(last) ||
        sync_add(&v->holds, (int64_t)sync_load(&variable->reads) - GUARD) == 0)
        free_variable(variable, v);
}

/* An inherited version waits for readers that are gone. It is replaced, and never freed, since
 * another thread may be doing the same. */
weir_status variable_prepare(weir_variable *variable)
{
    uint64_t last = sync_load_acquire(&variable->last);
    if (!is_inherited(last))
        return NULL;
    const version *old = stamped_pointer(last);
    weir_status error =
        sync_load_pointer(&old->readers) == &written_mark
            ? status_copy(old->error)
            : status_new(WEIR_UNSUPPORTED, "the variable was being written when the "
                                           "process forked; write it again");
    version *fresh = make_written_version(sync_load(&variable->reads), error);
    if (!fresh)
        return status_out_of_memory();
    if (!sync_replace(&variable->last, last, stamp_version(fresh)))
        free_version(fresh);
    return NULL; /* NOLINT(clang-analyzer-unix.Malloc): it cannot see through the stamp. */
}

/* ---- Accesses ----------------------------------------------------------------------------- */

bool access_request(tensor_access *a)
{
    version *v = followed_version(a);
    if (a->role == ACCESS_WRITE) {
        a->spare = v;
        v->successor = a;
        return sync_add(&v->holds, (int64_t)sync_load(&a->reads) - GUARD) == 0;
    }
    do {
        /* (A) Acquire, pairs with (B): the reader sees the value. */
        a->link.next = sync_load_pointer_acquire(&v->readers);
        if (a->link.next == &written_mark)
            return true;
    } while (!sync_replace_pointer(&v->readers, a->link.next, &a->link));
    return false;
}

static void grant(sync_link *link, sync_link **granted)
{
    link->next = *granted;
    *granted = link;
}

void access_release(tensor_access *a, sync_link **granted)
{
    version *v = followed_version(a);
    int64_t share = 1;
    if (a->role == ACCESS_WRITE) {
        weir_status_free(v->error);
        v->error = NULL;
        v = a->written;
        share = GUARD + (int64_t)sync_load(&a->reads);
        /* (B) Release, pairs with (A). It also acquires the readers that were waiting. */
        for (sync_link *link = sync_swap_pointer(&v->readers, &written_mark), *older; link;
             link = older) {
            older = link->next;
            grant(link, granted);
        }
    }
    if (sync_add(&v->holds, -share) != 0)
        return;
    if (v->successor)
        grant(&v->successor->link, granted);
    else
        free_variable(a->variable, v);
}
