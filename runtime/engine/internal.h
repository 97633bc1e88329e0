/* What the files of the engine share.
 *
 * An operation has one access for each variable that it names. order.c puts operations in one order
 * and tells each access which version of its variable it follows. versions.c then grants a read
 * once that version is written, and a write once its readers are done as well. Every wait is for
 * something earlier in the order, so there can be no cycle. */
#ifndef WEIR_RUNTIME_ENGINE_INTERNAL_H
#define WEIR_RUNTIME_ENGINE_INTERNAL_H

#include "runtime/engine/assign.h"
#include "runtime/run.h"

#include <weir/engine.h>

typedef struct operation operation;
typedef struct tensor_access tensor_access;

/* One write of a variable, and the reads that follow it. The next write takes it over. */
typedef struct version {
    atomic_pointer readers;   /* the accesses that wait for the write, until it is done */
    atomic_word holds;        /* reaches 0 when the next write may start */
    tensor_access *successor; /* that write; NULL if the variable was released instead */
    weir_status error;
} version;

struct weir_variable {
    /* Submitters use this line. Both words are never 0, and never have the same value twice while
     * anyone might compare them. */
    OWN_LINE atomic_word last; /* a stamped pointer to the newest version */
    atomic_word reads;         /* 1 + the reads that were ever ordered */
    atomic_word references;
    atomic_word fresh_bytes; /* of its first value, until a run is charged for them */

    /* A granted access may use this one. */
    OWN_LINE weir_tensor *value;
    bool is_in_place;
    int home; /* the device of its first value, or DEVICE_ANY; it never changes */
};

typedef enum { ACCESS_NONE, ACCESS_READ, ACCESS_WRITE } access_role;

struct tensor_access {
    sync_link link; /* first, so that a link is also its access */
    operation *operation;
    weir_variable *variable;
    atomic_word last, reads; /* the variable's, just before this access; 0 until it is ordered */
    union {
        version *written;    /* by a write */
        weir_status failure; /* of a fetch */
    };
    version *spare; /* what `written` will be; this outlives the operation's reuse */
    access_role role;
    uint32_t writer; /* of an input that is also an output: the access that covers it */
};

typedef enum { ENQUEUE, FETCH, ASSIGN, BARRIER } operation_kind;

struct operation {
    weir_run run;        /* first, so that a run is also its operation */
    atomic_word pending; /* accesses not yet granted, and one for the submitter */
    atomic_word pins;    /* see order.c */
    backlog *home;       /* where it goes to be reused; NULL to be freed */
    operation_kind kind;
    uint32_t access_count, capacity;
    assign_check check;                /* of an assignment; may be zeroed */
    OWN_LINE tensor_access accesses[]; /* the inputs, then the outputs */
};

/* ---- Pointers with a number in their top bits --------------------------------------------- */

enum { STAMP_SHIFT = 48, MAX_STAMP = UINT16_MAX };

static inline uint64_t stamp(const void *pointer, uint16_t number)
{
    return (uintptr_t)pointer | (uint64_t)number << STAMP_SHIFT;
}

static inline void *stamped_pointer(uint64_t word)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (void *)(uintptr_t)(word & ((UINT64_C(1) << STAMP_SHIFT) - 1));
}

static inline uint16_t stamped_number(uint64_t word)
{
    return (uint16_t)(word >> STAMP_SHIFT);
}

/* A version is stamped with its process's generation, so a child knows those that it inherited. */
static inline uint64_t stamp_version(const version *v)
{
    return stamp(v, (uint16_t)fork_generation);
}

static inline version *followed_version(const tensor_access *a)
{
    return stamped_pointer(sync_load(&a->last));
}

/* ---- order.c ------------------------------------------------------------------------------ */

/* Gives the operation its place, and sets `last` and `reads` in each of its accesses. */
void order_operation(operation *op);

/* ---- versions.c --------------------------------------------------------------------------- */

/* Readies a spare version for a write that is about to be ordered. */
void version_reset(version *v);

/* In the child of a fork, makes an inherited variable usable. */
weir_status variable_prepare(weir_variable *variable);

/* For the submitter, once the access is ordered. True if it is granted at once. Otherwise another
 * thread will grant it, at any moment. */
bool access_request(tensor_access *a);

/* Ends a granted access, whose variable may then be freed at any moment. Pushes the accesses that
 * this grants on to `*granted`, so that the oldest is on top. */
void access_release(tensor_access *a, sync_link **granted);

/* ---- storage.c ---------------------------------------------------------------------------- */

/* Makes an operation that reads `inputs` and writes `outputs`, in which NULL stands for no access.
 * Its run has a place for a tensor for each of them, and no program or outputs yet. */
weir_status operation_create(backlog *b, weir_variable *const *inputs, size_t input_count,
                             weir_variable *const *outputs, size_t output_count,
                             operation **out_operation);

void operation_recycle(weir_run *run);

/* Room for a tensor for each access, which is free once the operation is made. */
weir_tensor **operation_scratch(operation *op);

/* ---- progress.c --------------------------------------------------------------------------- */

typedef struct submission {
    backlog *backlog;
    weir_pool *pool; /* NULL unless there is a program */
    bool has_user;
} submission;

/* Orders the operation, and sees that it is done in its turn. It may end at any moment. */
void operation_submit(operation *op, submission by);

/* The first task, and the kind, of an enqueued run. The kind serves the other operations too. */
task *operation_start(task *t, seat *s);
extern const run_kind operation_run;

/* ---- values.c ----------------------------------------------------------------------------- */

/* A copy of the error that the access finds, or an error if there is no value. */
weir_status access_check_read(const tensor_access *a);

/* A tensor that later writes leave alone. */
weir_status variable_take_value(const weir_variable *variable, weir_tensor **out_value);

/* Needs no access. */
weir_status variable_check_write(const weir_variable *variable, const weir_tensor *value);

/* `cache` is the one from which `value` came, or NULL. */
void variable_put_value(weir_variable *variable, weir_tensor *value, tensor_cache *cache);

#endif
