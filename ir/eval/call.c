/* Evaluates a `call`, by running its function on dense copies of the inputs. */
#include "ir/eval.h"
#include "ir/eval/node.h"
#include "runtime/operators/builtin.h"
#include "runtime/operators/custom.h"

#include <stdlib.h>
#include <string.h>

static weir_array view_of(const array *a)
{
    return (weir_array){a->dtype, a->rank, a->dims, a->data};
}

static weir_status invoke(const weir_invocation *call)
{
    if (strcmp(call->domain, BUILTIN_DOMAIN) != 0) {
        rule_memo memo = {0};
        weir_status status = custom_run(call, &memo);
        free(memo.shapes);
        return status;
    }
    const builtin *function;
    TRY(builtin_find(call->name, &function));
    return builtin_run(function, call);
}

weir_status evaluate_call(evaluator *e, arena *scratch, const ir_node *node, const array *inputs,
                          const array *results)
{
    weir_invocation call = ir_invocation(node->call.callee);
    call.input_count = (size_t)node->input_count;
    call.output_count = (size_t)node->call.result_count;
    array *copies = ARENA_COPY(scratch, array, inputs, call.input_count);
    weir_array *views = ARENA_ARRAY(scratch, weir_array, call.input_count + call.output_count);
    for (size_t i = 0; i < call.input_count; i++) {
        array_make_dense(&copies[i]);
        evaluator_allocate(e, &copies[i]);
        array_copy(&copies[i], &inputs[i]);
        views[i] = view_of(&copies[i]);
    }
    for (size_t i = 0; i < call.output_count; i++)
        views[call.input_count + i] = view_of(&results[i]);
    call.inputs = views;
    call.outputs = views + call.input_count;
    weir_status status = invoke(&call);
    for (size_t i = 0; i < call.input_count; i++)
        array_release(&copies[i]);
    return status;
}
