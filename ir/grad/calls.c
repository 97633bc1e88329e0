/* The gradients of calls: the built-in determinant, and custom operators. */
#include "ir/grad/sweep.h"
#include "ir/operator.h"
#include "runtime/operators/builtin.h"

#include <string.h>

/* The slope at [i, j] is the determinant with row i replaced by the unit vector j. That needs no
 * inverse, so it holds for singular matrices too. */
static const ir_node *of_determinant(ir_graph *g, const ir_node *call, const ir_node *dy)
{
    const ir_node *x = call->inputs[0], *places = ir_iota(g, x->dims[1]), *slopes;
    const expr *n = x->dims[1];
    const ir_node *is_diagonal = nn_binary(g, IR_EQ, nn_unsqueeze(g, places, 2), places);
    /* [batch, i, j, row, column] */
    const ir_node *replaced =
        nn_select(g, nn_unsqueeze(g, is_diagonal, 2 | 8),
                  nn_unsqueeze(g, ir_cast(g, is_diagonal, x->dtype), 2), nn_unsqueeze(g, x, 2 | 4));
    const expr *dims[] = {expr_product(g->exprs, x->dims, 3), n, n};
    replaced = ir_reshape(g, replaced, 3, dims);
    ir_call(g, call->call.callee, &replaced, 1, &(ir_type){x->dtype, 1, dims}, 1, &slopes);
    return nn_binary(g, IR_MUL, ir_reshape(g, slopes, 3, x->dims), nn_unsqueeze(g, dy, 2 | 4));
}

void grad_call(sweep *s, const ir_node *call)
{
    const ir_callee *callee = call->call.callee;
    const ir_node **gradients = grad_of_results(s, call);
    if (strcmp(callee->domain, BUILTIN_DOMAIN) != 0) {
        const ir_node **found = ARENA_ARRAY(s->arena, const ir_node *, call->input_count);
        ir_operate_backward(s->g, call, gradients, found);
        for (int i = 0; i < call->input_count; i++)
            grad_add(s, call->inputs[i], found[i]);
    } else if (!strcmp(callee->name, "determinant") && call->inputs[0]->rank == 3 && gradients[0]) {
        grad_add(s, call->inputs[0], of_determinant(s->g, call, gradients[0]));
    } else {
        ir_fail(s->g, WEIR_UNSUPPORTED, "the built-in function \"%s\" has no gradient",
                callee->name);
    }
}
