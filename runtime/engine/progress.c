/* Does each operation when its accesses are granted, and passes the grants on when it ends.
 *
 * An enqueued run is a job of its pool. The others only move references, or copy a variable's own
 * memory, so whichever thread grants their last access does them, in a loop and never recursively.
 */
#include "runtime/brief.h"
#include "runtime/engine/internal.h"
#include "runtime/execute.h"

/* Operations in the order that they were added, linked through their first tasks. */
typedef struct {
    sync_link *first, *last;
} operation_list;

/* All that follows from one submission, or from the end of one run. */
typedef struct {
    sync_link *granted; /* accesses */
    operation_list ready, done;
} cascade;

static void append(operation_list *list, operation *op)
{
    sync_link *link = &op->run.job.start.link;
    link->next = NULL;
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
}

static void release_all(operation *op, cascade *c)
{
    for (uint32_t i = op->access_count; i-- > 0;)
        if (op->accesses[i].role != ACCESS_NONE)
            access_release(&op->accesses[i], &c->granted);
}

static size_t first_output(const operation *op)
{
    return (size_t)(op->run.outputs - op->run.inputs);
}

/* ---- Operations without a program --------------------------------------------------------- */

/* A fetch lets go of each variable at once, so its slowest holds up no writer of the others. It
 * keeps an error in the access, to report the first. */
static void fetch_one(tensor_access *a, cascade *c)
{
    operation *op = a->operation;
    size_t index = (size_t)(a - op->accesses);
    weir_status status = access_check_read(a);
    if (!status)
        status = variable_take_value(a->variable, &op->run.outputs[index]);
    access_release(a, &c->granted);
    a->failure = status;
}

static weir_status end_fetch(operation *op)
{
    weir_status first = NULL;
    for (uint32_t i = 0; i < op->access_count; i++) {
        weir_status status = op->accesses[i].failure;
        if (first)
            weir_status_free(status);
        else if (status)
            first = op->access_count == 1 ? status : status_context(status, "in variable %u", i);
    }
    return first;
}

/* Leaves each variable as it was, error included. Returns the first of those, which it borrows. */
static weir_status pass_through(operation *op)
{
    weir_status first = NULL;
    for (uint32_t i = op->access_count; i-- > 0;) {
        tensor_access *a = &op->accesses[i];
        a->written->error = status_copy(followed_version(a)->error);
        first = a->written->error ? a->written->error : first;
    }
    return first;
}

static weir_status check_assignment(operation *op)
{
    if (!op->check.run)
        return NULL;
    weir_tensor **old_values = operation_scratch(op);
    for (uint32_t i = 0; i < op->access_count; i++)
        old_values[i] = op->accesses[i].variable->value;
    return op->check.run(op->check.context, old_values);
}

/* The values wait in the places of the outputs. */
static weir_status assign_all(operation *op)
{
    weir_status status = check_assignment(op);
    if (status) {
        pass_through(op);
        return status;
    }
    status = sync_load(&op->run.is_cancelled) ? run_cancellation() : NULL;
    for (uint32_t i = 0; i < op->access_count; i++) {
        if (status)
            op->accesses[i].written->error =
                status_context(run_cancellation(), "in an earlier assignment");
        else if (op->run.outputs[i])
            variable_put_value(op->accesses[i].variable, op->run.outputs[i], NULL);
    }
    return status;
}

static weir_status perform(operation *op, cascade *c)
{
    weir_status status = op->kind == FETCH    ? end_fetch(op)
                         : op->kind == ASSIGN ? assign_all(op)
                                              : status_copy(pass_through(op));
    if (op->kind != FETCH) {
        tensors_release(op->run.outputs, op->access_count);
        release_all(op, c);
    }
    if (!status && op->kind != ASSIGN && sync_load(&op->run.is_cancelled))
        status = run_cancellation();
    return status;
}

/* ---- Cascades ----------------------------------------------------------------------------- */

static void become_ready(operation *op, cascade *c)
{
    if (op->kind != ENQUEUE)
        op->run.status = perform(op, c);
    append(op->kind == ENQUEUE ? &c->ready : &c->done, op);
}

/* The last grant acquires what the threads that made the others saw. */
static void count_grants(operation *op, uint64_t count, cascade *c)
{
    if (sync_load_acquire(&op->pending) == count || sync_add(&op->pending, -(int64_t)count) == 0)
        become_ready(op, c);
}

static void spread(cascade *c)
{
    while (c->granted) {
        tensor_access *a = (tensor_access *)c->granted;
        c->granted = a->link.next;
        if (a->operation->kind == FETCH)
            fetch_one(a, c);
        count_grants(a->operation, 1, c);
    }
}

/* A callback may wait for any of the others, so all are ended or queued before the first is called,
 * and nothing is kept for this thread to go on with. */
static task *conclude(cascade *c, seat *s)
{
    bool has_callbacks = false;
    for (sync_link *link = c->done.first; link; link = link->next) {
        weir_run *run = (weir_run *)link;
        run_end(run, run->status);
        has_callbacks |= run->must_call_back;
    }
    task *next = jobs_follow(c->ready.first, has_callbacks ? NULL : s);
    for (sync_link *link = c->done.first, *later; link; link = later) {
        later = link->next;
        run_close((weir_run *)link);
    }
    return next;
}

/* ---- Enqueued runs ------------------------------------------------------------------------ */

static const char *output_name(const operation *op, size_t access)
{
    return weir_port_name(weir_program_output(op->run.program, access - first_output(op)));
}

/* An inherited error goes on to the outputs as it is, so that it does not grow along a chain. */
static task *finish(operation *op, seat *s, weir_status status, weir_status inherited)
{
    for (size_t i = first_output(op); status && i < op->access_count; i++)
        if (op->accesses[i].role == ACCESS_WRITE)
            op->accesses[i].written->error =
                inherited ? status_copy(inherited)
                          : status_context(status_copy(status),
                                           "in an earlier run, which was to write output \"%s\"",
                                           output_name(op, i));
    weir_status_free(inherited);
    op->run.status = status;
    cascade c = {0};
    append(&c.done, op);
    release_all(op, &c);
    spread(&c);
    return conclude(&c, s);
}

/* Gives the first input that holds an error or no value, if one does. */
static const tensor_access *gather_inputs(operation *op, size_t *out_index)
{
    for (size_t i = 0; i < first_output(op); i++) {
        const tensor_access *a = &op->accesses[i];
        if (a->role == ACCESS_NONE)
            a = &op->accesses[a->writer];
        op->run.inputs[i] = a->variable->value;
        *out_index = i;
        if (!a->variable->value || followed_version(a)->error)
            return a;
    }
    return NULL;
}

task *operation_start(task *t, seat *s)
{
    operation *op = (operation *)t;
    weir_run *run = &op->run;
    size_t index;
    const tensor_access *bad = gather_inputs(op, &index);
    if (bad) {
        const char *name = weir_port_name(weir_program_input(run->program, index));
        weir_status status = status_context(access_check_read(bad), "in input \"%s\"", name);
        return finish(op, s, status, status_copy(followed_version(bad)->error));
    }
    weir_status status = signature_check(run->program, run->inputs, first_output(op));
    if (!status && !sync_load(&run->is_cancelled) && brief_is_known(run))
        return finish(op, s, brief_run(run), NULL);
    return status ? finish(op, s, status, NULL) : execute_run(t, s);
}

/* Checks all before it changes any. */
static weir_status commit_run(weir_run *run, tensor_cache *caches)
{
    operation *op = (operation *)run;
    const tensor_access *writes = op->accesses + first_output(op);
    for (size_t i = 0; i < run->output_count; i++) {
        weir_status status =
            writes[i].variable ? variable_check_write(writes[i].variable, run->outputs[i]) : NULL;
        if (status)
            return status_context(status, "in output \"%s\"",
                                  output_name(op, first_output(op) + i));
    }
    for (size_t i = 0; i < run->output_count; i++)
        if (writes[i].variable)
            variable_put_value(writes[i].variable, run->outputs[i], &caches[i]);
    return NULL;
}

static task *finish_run(weir_run *run, seat *s, weir_status status)
{
    return finish((operation *)run, s, status, NULL);
}

static int output_device(const weir_run *run, size_t index)
{
    const operation *op = (const operation *)run;
    const weir_variable *variable = op->accesses[first_output(op) + index].variable;
    return variable ? variable->home : DEVICE_ANY;
}

const run_kind operation_run = {commit_run, finish_run, operation_recycle, output_device};

/* ---- Submitting --------------------------------------------------------------------------- */

/* For a run whose accesses are all granted. */
static bool run_if_brief(operation *op)
{
    weir_run *run = &op->run;
    size_t index;
    if (gather_inputs(op, &index) || !brief_is_known(run))
        return false;
    weir_status status = signature_check(run->program, run->inputs, first_output(op));
    finish(op, NULL, status ? status : brief_run(run), NULL);
    return true;
}

/* What the operation keeps alive while it waits. What a variable is made with counts once. */
static size_t bytes_held(operation *op)
{
    size_t total = op->access_count * sizeof(tensor_access);
    for (uint32_t i = 0; i < op->access_count; i++) {
        weir_variable *variable = op->accesses[i].variable;
        if (op->kind == ASSIGN && op->run.outputs[i])
            total += op->run.outputs[i]->byte_count;
        if (op->kind == ENQUEUE && i < first_output(op) && sync_load(&variable->fresh_bytes)) {
            total += sync_load(&variable->fresh_bytes);
            sync_store(&variable->fresh_bytes, 0);
        }
    }
    return total;
}

/* Until its own count is taken off `pending`, the operation is the submitter's alone. */
void operation_submit(operation *op, submission by)
{
    sync_store(&op->pending, op->access_count + 1);
    order_operation(op);

    cascade c = {0};
    uint64_t granted = 0;
    for (uint32_t i = 0; i < op->access_count; i++) {
        tensor_access *a = &op->accesses[i];
        if (a->role != ACCESS_NONE && !access_request(a))
            continue;
        if (op->kind == FETCH)
            fetch_one(a, &c);
        granted++;
    }
    if (op->kind == ENQUEUE && granted == op->access_count && run_if_brief(op))
        return;

    int thread_count = by.pool ? weir_pool_thread_count(by.pool) : 1;
    op->run.debt = backlog_charge(by.backlog, bytes_held(op), thread_count);
    if (by.pool) {
        run_hold(&op->run, by.has_user ? by.pool : NULL);
        pool_accept(by.pool, &op->run.job);
    }
    count_grants(op, granted + 1, &c);
    spread(&c);
    conclude(&c, NULL);
}
