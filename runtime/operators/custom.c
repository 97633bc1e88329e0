/* No operator computes until its rule, given this run's sizes, has described the very outputs that
 * the program has made room for. So a changed or irregular rule gives an error, never an overrun.
 */
#include "runtime/operators/custom.h"

#include "runtime/operators/registry.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static weir_status invoke(const weir_operator *op, weir_operator_function *function,
                          weir_invocation call)
{
    call.methods = &invocation_methods;
    weir_status status = function(&call, op->context);
    if (!call.misuse)
        return status;
    weir_status_free(status);
    return call.misuse;
}

static weir_status in_operator(weir_status status, const weir_operator *op, const char *part)
{
    return status_context(status, "in %soperator \"%s\" of domain \"%s\"", part, op->name,
                          op->domain);
}

weir_status custom_ask_rule(const weir_operator *op, const weir_invocation *call,
                            output_shape *out_shapes, size_t room, size_t *out_count)
{
    weir_invocation asked = *call;
    asked.shapes = memset(out_shapes, 0, room * sizeof *out_shapes);
    asked.shape_room = room;
    weir_status status = invoke(op, op->shape_rule, asked);
    size_t count = room;
    while (count > call->output_count && !out_shapes[count - 1].dtype)
        count--;
    for (size_t i = 0; i < count && !status; i++)
        if (!out_shapes[i].dtype)
            status = status_new(WEIR_OPERATOR_FAILED, "output %zu of %zu is not set", i, count);
    *out_count = count;
    return in_operator(status, op, "the shape rule of ");
}

/* ---- Running ------------------------------------------------------------------------------ */

/* A call's results are the operator's outputs, unless it only measures, and then the reports. */
typedef struct call_form {
    size_t output_count, report_count;
    const int64_t *reported; /* pairs of an output and an axis */
    const weir_array *reports;
    bool only_measures;
} call_form;

static bool find_form(const weir_invocation *call, call_form *form)
{
    enum { MOST_MEASURED = 1 << 20 };
    reserved_list report = attribute_reserved(call, RESERVED_REPORT);
    reserved_list measure = attribute_reserved(call, RESERVED_MEASURE);
    *form = (call_form){.report_count = report.count / 2, .reported = report.items};
    if (form->report_count > call->output_count)
        return false;
    size_t own_count = call->output_count - form->report_count;
    form->reports = call->outputs + own_count;
    form->only_measures = measure.count;
    form->output_count = measure.count ? (size_t)measure.items[0] : own_count;
    for (size_t i = 0; i < form->report_count; i++)
        if (form->reports[i].dtype != WEIR_I64 || form->reports[i].rank ||
            (size_t)report.items[2 * i] >= form->output_count ||
            (size_t)report.items[2 * i + 1] >= WEIR_MAX_RANK)
            return false;
    return form->output_count &&
           (!measure.count || (!own_count && form->output_count <= MOST_MEASURED));
}

static weir_status ask_again(const weir_operator *op, weir_invocation call, rule_memo *memo)
{
    memo->op = NULL;
    if (!memo->shapes)
        memo->shapes = calloc(call.output_count, sizeof *memo->shapes);
    weir_array *types = calloc(call.input_count + 1, sizeof *types);
    for (size_t i = 0; types && i < call.input_count; i++)
        types[i] =
            (weir_array){call.inputs[i].dtype, call.inputs[i].rank, call.inputs[i].dims, NULL};
    call.inputs = types;
    size_t count;
    weir_status status = types && memo->shapes
                             ? custom_ask_rule(op, &call, memo->shapes, call.output_count, &count)
                             : status_out_of_memory();
    free(types);
    memo->op = status ? NULL : op;
    return status;
}

static output_shape compiled_shape(const weir_invocation *call, const call_form *form, size_t index)
{
    const weir_array *output = &call->outputs[index];
    output_shape shape = {.dtype = output->dtype, .rank = output->rank};
    for (int axis = 0; axis < output->rank; axis++)
        shape.dims[axis] = output->dims[axis];
    for (size_t i = 0; i < form->report_count; i++)
        if ((size_t)form->reported[2 * i] == index)
            shape.bounded_axes |= 1u << form->reported[2 * i + 1];
    return shape;
}

typedef struct shape_text {
    char text[32 * (WEIR_MAX_RANK + 1)];
} shape_text;

static shape_text describe(const output_shape *shape)
{
    shape_text out;
    char *end = stpcpy(stpcpy(out.text, weir_dtype_name(shape->dtype)), "[");
    for (int axis = 0; axis < shape->rank; axis++)
        end += snprintf(end, 32, "%s%s%" PRId64, axis ? ", " : "",
                        shape->bounded_axes >> axis & 1 ? "at most " : "", shape->dims[axis]);
    stpcpy(end, "]");
    return out;
}

static weir_status check_outputs(const weir_invocation *call, const call_form *form,
                                 const output_shape *shapes)
{
    for (size_t i = 0; i < form->output_count; i++) {
        output_shape compiled = compiled_shape(call, form, i);
        const output_shape *ruled = &shapes[i];
        if (ruled->dtype != compiled.dtype || ruled->rank != compiled.rank ||
            ruled->bounded_axes != compiled.bounded_axes ||
            memcmp(ruled->dims, compiled.dims, sizeof compiled.dims) != 0)
            return status_new(
                WEIR_OPERATOR_FAILED,
                "the shape rule makes output %zu %s, but the program was compiled for %s\n"
                "  compile it again if the rule has changed; if the rule treats a few sizes apart, "
                "have it call that size a bound",
                i, describe(ruled).text, describe(&compiled).text);
    }
    return NULL;
}

weir_status custom_run(const weir_invocation *call, rule_memo *memo)
{
    const weir_operator *op;
    TRY(registry_require(call->domain, call->name, &op));
    call_form form;
    if (!find_form(call, &form))
        return in_operator(
            status_new(WEIR_INVALID_ARGUMENT, "the reserved attributes do not fit the results"), op,
            "");
    weir_invocation own = *call;
    own.output_count = form.output_count;
    if (memo->op != op)
        TRY(ask_again(op, own, memo));
    for (size_t i = 0; i < form.report_count; i++)
        *(int64_t *)form.reports[i].data =
            memo->shapes[form.reported[2 * i]].dims[form.reported[2 * i + 1]];
    if (form.only_measures)
        return NULL;
    weir_status status = check_outputs(call, &form, memo->shapes);
    return in_operator(status ? status : invoke(op, op->compute, own), op, "");
}
