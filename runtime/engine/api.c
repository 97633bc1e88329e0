/* Checks the arguments of the calls that take variables, and makes their operations. */
#include "runtime/base/clock.h"
#include "runtime/engine/internal.h"
#include "runtime/loaded.h"

static weir_status check_variables(weir_variable *const *variables, size_t count, const char *what)
{
    for (size_t i = 0; i < count; i++)
        if (!variables || !variables[i])
            return status_new(WEIR_INVALID_ARGUMENT, "%s %zu is NULL", what, i);
    return NULL;
}

static void submit(operation *op, backlog *b, weir_pool *pool, weir_run **out_run)
{
    run_count_references(&op->run, out_run != NULL);
    if (out_run)
        *out_run = &op->run;
    operation_submit(op, (submission){b, pool, out_run != NULL});
}

weir_status weir_enqueue(weir_pool *pool, weir_program *program, weir_variable *const *inputs,
                         size_t input_count, weir_variable *const *outputs, size_t output_count,
                         weir_run **out_run)
{
    if (out_run)
        *out_run = NULL;
    if (!program)
        return status_new(WEIR_INVALID_ARGUMENT, "the program is NULL");
    if (input_count != weir_program_input_count(program))
        return signature_check(program, NULL, input_count);
    TRY(check_variables(inputs, input_count, "input"));
    TRY(check_output_array(program, (const void *)outputs, output_count));
    TRY(pool_resolve(&pool));

    int64_t start = trace_clock();
    backlog *b;
    operation *op;
    TRY(backlog_enter(-1, &b));
    TRY(operation_create(b, inputs, input_count, outputs, output_count, &op));
    op->kind = ENQUEUE;
    op->run.program = program;
    op->run.output_count = output_count;
    uint32_t number = start ? trace_admit(&op->run) : 0;
    submit(op, b, pool, out_run);
    trace_since(WEIR_SPAN_SUBMIT, start, number);
    return NULL;
}

static weir_status fetch(weir_variable *const *variables, size_t count, int64_t nanoseconds,
                         weir_run **out_run)
{
    if (out_run)
        *out_run = NULL;
    TRY(check_variables(variables, count, "variable"));
    backlog *b;
    operation *op;
    TRY(backlog_enter(nanoseconds, &b));
    TRY(operation_create(b, variables, count, NULL, 0, &op));
    op->kind = FETCH;
    op->run.outputs = op->run.inputs;
    op->run.output_count = count;
    submit(op, b, NULL, out_run);
    return NULL;
}

weir_status weir_fetch(weir_variable *const *variables, size_t count, weir_run **out_run)
{
    return fetch(variables, count, -1, out_run);
}

/* `values` may be NULL. */
static weir_status write_all(operation_kind kind, weir_variable *const *variables,
                             weir_tensor *const *values, size_t count, assign_check check,
                             weir_run **out_run)
{
    if (out_run)
        *out_run = NULL;
    TRY(check_variables(variables, count, "variable"));
    for (size_t i = 0; values && i < count; i++)
        if (values[i])
            TRY(status_context(variable_check_write(variables[i], values[i]), "in variable %zu",
                               i));

    backlog *b;
    operation *op;
    TRY(backlog_enter(-1, &b));
    TRY(operation_create(b, NULL, 0, variables, count, &op));
    op->kind = kind;
    op->check = check;
    for (size_t i = 0; values && i < count; i++) {
        op->run.outputs[i] = values[i];
        if (values[i])
            weir_tensor_retain(values[i]);
    }
    submit(op, b, NULL, out_run);
    return NULL;
}

weir_status weir_assign(weir_variable *const *variables, weir_tensor *const *values, size_t count,
                        weir_run **out_run)
{
    return write_all(ASSIGN, variables, values, count, (assign_check){0}, out_run);
}

weir_status assign_if(weir_variable *const *variables, weir_tensor *const *values, size_t count,
                      assign_check check, weir_run **out_run)
{
    return write_all(ASSIGN, variables, values, count, check, out_run);
}

weir_status weir_barrier(weir_variable *const *variables, size_t count, weir_run **out_run)
{
    return write_all(BARRIER, variables, NULL, count, (assign_check){0}, out_run);
}

weir_status weir_variable_read(weir_variable *variable, int64_t nanoseconds,
                               weir_tensor **out_value)
{
    *out_value = NULL;
    int64_t start = nanoseconds > 0 ? host_nanoseconds() : 0;
    weir_run *run;
    TRY(fetch(&variable, 1, nanoseconds, &run));
    int64_t left = start ? nanoseconds - (host_nanoseconds() - start) : 0;
    weir_status status = nanoseconds < 0 ? weir_run_wait(run) : weir_run_wait_for(run, left);
    if (!status) {
        *out_value = weir_run_output(run, 0);
        weir_tensor_retain(*out_value);
    }
    weir_run_release(run);
    return status;
}
