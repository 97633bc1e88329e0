/* Makes operations, and returns their memory to the thread that submitted them. A thread that keeps
 * submitting therefore never enters malloc, whose locks it might be stopped in. */
#include "runtime/engine/internal.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SPARE_BYTES = 1 << 20, MAX_ACCESSES = 1 << 24 };

/* After the accesses come the run's tensors, and then a hash table of the writes. */
static size_t size_of(size_t capacity)
{
    return sizeof(operation) +
           capacity * (sizeof(tensor_access) + sizeof(weir_tensor *) + 2 * sizeof(uint32_t));
}

static weir_tensor **tensors_of(operation *op)
{
    return (weir_tensor **)(op->accesses + op->capacity);
}

weir_tensor **operation_scratch(operation *op)
{
    return tensors_of(op) + op->capacity;
}

static void destroy(operation *op)
{
    for (uint32_t i = 0; i < op->capacity; i++)
        free(op->accesses[i].spare);
    free(op);
}

void operation_recycle(weir_run *run)
{
    operation *op = (operation *)run;
    if (op->home)
        sync_stack_push(&op->home->returned, &run->job.start.link);
    else
        destroy(op);
}

/* NULL without memory. */
static operation *obtain(backlog *b, size_t count)
{
    size_t capacity = 2;
    while (capacity < count)
        capacity *= 2;

    if (!b->spares)
        b->spares = sync_stack_take_all(&b->returned);
    operation *op = (operation *)b->spares;
    if (op) {
        b->spares = b->spares->next;
        if (op->capacity >= capacity)
            return op;
        b->spare_bytes -= size_of(op->capacity);
        destroy(op);
    }

    op = allocate_lines(size_of(capacity));
    if (!op)
        return NULL;
    op->capacity = (uint32_t)capacity;
    if (b->spare_bytes + size_of(capacity) <= MAX_SPARE_BYTES) {
        b->spare_bytes += size_of(capacity);
        op->home = b;
    }
    return op;
}

/* ---- Filling in the accesses -------------------------------------------------------------- */

/* Each slot is 0, or 1 + the index of a write. */
typedef struct {
    const tensor_access *accesses;
    uint32_t *slots;
    size_t mask;
} write_table;

static write_table make_table(operation *op, size_t write_count)
{
    size_t size = 2;
    while (size < 2 * write_count)
        size *= 2;
    uint32_t *slots = (uint32_t *)operation_scratch(op);
    return (write_table){op->accesses, memset(slots, 0, size * sizeof *slots), size - 1};
}

static uint32_t *find_write(const write_table *table, const weir_variable *variable)
{
    for (size_t i = (uintptr_t)variable * UINT64_C(0x9e3779b97f4a7c15) >> 32;; i++) {
        uint32_t *slot = &table->slots[i & table->mask];
        if (!*slot || table->accesses[*slot - 1].variable == variable)
            return slot;
    }
}

static tensor_access *set_access(operation *op, size_t index, weir_variable *variable,
                                 access_role role)
{
    tensor_access *a = &op->accesses[index];
    *a = (tensor_access){.operation = op, .variable = variable, .spare = a->spare, .role = role};
    tensors_of(op)[index] = NULL;
    return a;
}

static weir_status add_write(operation *op, const write_table *table, size_t index,
                             weir_variable *variable)
{
    tensor_access *a = set_access(op, index, variable, variable ? ACCESS_WRITE : ACCESS_NONE);
    if (!variable)
        return NULL;
    uint32_t *slot = find_write(table, variable);
    if (*slot)
        return status_new(WEIR_INVALID_ARGUMENT, "a variable is to be written twice");
    *slot = (uint32_t)index + 1;
    if (!a->spare && !(a->spare = malloc(sizeof *a->spare)))
        return status_out_of_memory();
    a->written = a->spare;
    version_reset(a->written);
    return variable_prepare(variable);
}

/* A read of what the operation also writes would wait for itself, and the write covers it. */
static weir_status add_read(operation *op, const write_table *table, size_t index,
                            weir_variable *variable)
{
    uint32_t writer = *find_write(table, variable);
    set_access(op, index, variable, writer ? ACCESS_NONE : ACCESS_READ)->writer = writer - 1;
    return variable_prepare(variable);
}

weir_status operation_create(backlog *b, weir_variable *const *inputs, size_t input_count,
                             weir_variable *const *outputs, size_t output_count,
                             operation **out_operation)
{
    if (input_count > MAX_ACCESSES || output_count > MAX_ACCESSES)
        return status_new(WEIR_UNSUPPORTED, "one run may name at most %d variables", MAX_ACCESSES);
    operation *op = obtain(b, input_count + output_count);
    if (!op)
        return status_out_of_memory();
    op->access_count = (uint32_t)(input_count + output_count);
    op->run = (weir_run){.job = JOB(operation_start),
                         .kind = &operation_run,
                         .inputs = tensors_of(op),
                         .outputs = tensors_of(op) + input_count};

    write_table table = make_table(op, output_count);
    weir_status status = NULL;
    for (size_t i = 0; !status && i < output_count; i++)
        if ((status = add_write(op, &table, input_count + i, outputs[i])))
            status = status_context(status, "at index %zu of those to write", i);
    for (size_t i = 0; !status && i < input_count; i++)
        status = add_read(op, &table, i, inputs[i]);
    if (status)
        operation_recycle(&op->run);
    else
        *out_operation = op;
    return status;
}
