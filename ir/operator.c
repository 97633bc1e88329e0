/* A use of an operator is up to two calls. If the compiler cannot tell some of the outputs' sizes,
 * the first runs only the shape rule and reports those, for binds. The second computes, and reports
 * the real size of each bounded axis. */
#include "ir/operator.h"

#include "ir/build.h"
#include "ir/eval.h"
#include "ir/nn.h"
#include "ir/probe.h"
#include "runtime/format.h"
#include "runtime/operators/invocation.h"
#include "runtime/operators/registry.h"

enum { MOST_OPERANDS = 1 << 16 };

typedef VEC(int64_t) number_list;

typedef struct use {
    ir_graph *g;
    arena *arena;
    ir_callee callee;
    const ir_node **inputs;
    size_t input_count;
    probed_outputs outputs;
} use;

/* `callee` with one more attribute. */
static ir_callee with_reserved(arena *a, ir_callee callee, const char *name, const int64_t *items,
                               size_t count)
{
    weir_attribute *attributes = ARENA_ARRAY(a, weir_attribute, callee.attribute_count + 1);
    for (size_t i = 0; i < callee.attribute_count; i++)
        attributes[i] = callee.attributes[i];
    int64_t length = (int64_t)count;
    attributes[callee.attribute_count++] = (weir_attribute){
        name,
        {WEIR_I64, 1, ARENA_COPY(a, int64_t, &length, 1), ARENA_COPY(a, int64_t, items, count)}};
    callee.attributes = attributes;
    return callee;
}

static void stand_in_for_absent(use *u)
{
    number_list absent = {0};
    for (size_t i = 0; i < u->input_count; i++) {
        if (u->inputs[i])
            continue;
        u->inputs[i] = ir_integer(u->g, WEIR_BOOL, false);
        VEC_PUSH(u->arena, &absent, (int64_t)i);
    }
    if (absent.count)
        u->callee = with_reserved(u->arena, u->callee, RESERVED_ABSENT, absent.items, absent.count);
}

/* Pairs of an output and an axis: those whose size is unknown, or else those that are bounded. */
static number_list list_axes(const use *u, bool unknown)
{
    number_list pairs = {0};
    for (size_t i = 0; i < u->outputs.count; i++) {
        const probed_output *output = &u->outputs.items[i];
        for (int axis = 0; axis < output->rank; axis++) {
            if (unknown ? !output->dims[axis] : output->bounded_axes >> axis & 1) {
                VEC_PUSH(u->arena, &pairs, (int64_t)i);
                VEC_PUSH(u->arena, &pairs, axis);
            }
        }
    }
    return pairs;
}

/* Returns the first `output_count` outputs, and then the size of each axis in `pairs`. */
static const ir_node **call_reporting(const use *u, ir_callee callee, size_t output_count,
                                      number_list pairs)
{
    size_t count = output_count + pairs.count / 2;
    ir_type *types = ARENA_ARRAY(u->arena, ir_type, count);
    for (size_t i = 0; i < count; i++) {
        const probed_output *output = i < output_count ? &u->outputs.items[i] : NULL;
        types[i] = output ? (ir_type){output->dtype, output->rank, output->dims}
                          : (ir_type){.dtype = WEIR_I64};
    }
    if (pairs.count)
        callee = with_reserved(u->arena, callee, RESERVED_REPORT, pairs.items, pairs.count);
    const ir_node **results = ARENA_ARRAY(u->arena, const ir_node *, count);
    ir_call(u->g, &callee, u->inputs, (int)u->input_count, types, (int)count, results);
    return results;
}

static void bind_sizes(const use *u, number_list pairs, const ir_node *const *sizes)
{
    for (size_t i = 0; i < pairs.count / 2; i++) {
        const expr **dim = &u->outputs.items[pairs.items[2 * i]].dims[pairs.items[2 * i + 1]];
        *dim = ir_bind(u->g, sizes[i], 0, *dim ? (*dim)->high : FORMAT_MAX_SIZE);
    }
}

static void measure(const use *u)
{
    number_list pairs = list_axes(u, true);
    int64_t count = (int64_t)u->outputs.count;
    if (pairs.count)
        bind_sizes(u, pairs,
                   call_reporting(u,
                                  with_reserved(u->arena, u->callee, RESERVED_MEASURE, &count, 1),
                                  0, pairs));
}

/* The real elements lie densely at the start of the room. */
static const ir_node *trim(ir_graph *g, const ir_node *room, const probed_output *output)
{
    if (!output->bounded_axes || ir_failed(g))
        return room;
    const expr *count = expr_product(g->exprs, output->dims, output->rank);
    const ir_node *flat = nn_merge_axes(g, room, 0, room->rank);
    return ir_reshape(g, nn_slice_axis(g, flat, 0, ir_size(g, 0), count, 1), output->rank,
                      output->dims);
}

static const weir_operator *find_operator(ir_graph *g, const ir_callee *callee, size_t input_count,
                                          size_t count)
{
    if (count < 1 || count > MOST_OPERANDS || input_count > MOST_OPERANDS)
        BUILD_INVALID(g, "an operator takes up to %d inputs, and gives 1 to %d outputs",
                      MOST_OPERANDS, MOST_OPERANDS);
    build_accepts_callee(g, callee);
    for (size_t i = 0; i < callee->attribute_count && !ir_failed(g); i++)
        if (attribute_is_reserved(callee->attributes[i].name))
            BUILD_INVALID(g, "the name of attribute \"%s\" is reserved",
                          callee->attributes[i].name);
    const weir_operator *op;
    ir_fail_with(g, registry_require(callee->domain, callee->name, &op));
    return ir_failed(g) ? NULL : op;
}

static void operate(use *u, const weir_operator *op, size_t count, const ir_node **out_results)
{
    stand_in_for_absent(u);
    if (build_accepts(u->g, u->inputs, (int)u->input_count))
        u->outputs =
            ir_probe_rule(u->g, u->arena, op, &u->callee, u->inputs, u->input_count, count);
    if (ir_failed(u->g) || !u->outputs.items)
        return;
    measure(u);
    ir_callee callee = u->callee;
    if (op->flags & WEIR_OPERATOR_KEEPS_INPUTS)
        callee = with_reserved(u->arena, callee, RESERVED_KEEPS, (int64_t[]){1}, 1);
    number_list bounded = list_axes(u, false);
    const ir_node **results = call_reporting(u, callee, u->outputs.count, bounded);
    bind_sizes(u, bounded, results + u->outputs.count);
    for (size_t i = 0; i < count; i++)
        out_results[i] = trim(u->g, results[i], &u->outputs.items[i]);
}

size_t ir_operate(ir_graph *g, const ir_callee *callee, const ir_node *const *inputs,
                  size_t input_count, size_t count, const ir_node **out_results)
{
    use u = {.g = g, .arena = arena_new(g->arena), .input_count = input_count};
    const weir_operator *op = find_operator(g, callee, input_count, count);
    if (op) {
        u.callee = *build_copy_callee(u.arena, callee); /* which aligns the attributes */
        u.inputs = ARENA_COPY(u.arena, const ir_node *, (const void *)inputs, input_count);
        operate(&u, op, count, out_results);
    }
    for (size_t i = 0; i < count && ir_failed(g); i++)
        out_results[i] = build_poison(g);
    arena_free(u.arena);
    return ir_failed(g) ? 0 : u.outputs.count;
}

/* ---- Gradients ---------------------------------------------------------------------------- */

/* The operator's own attributes, and the number of its inputs. */
static ir_callee gradient_callee(arena *a, const ir_node *call)
{
    const ir_callee *forward = call->call.callee;
    weir_attribute *attributes = ARENA_ARRAY(a, weir_attribute, forward->attribute_count + 1);
    int64_t input_count = call->input_count;
    size_t count = 0;
    for (size_t i = 0; i < forward->attribute_count; i++)
        if (!attribute_is_reserved(forward->attributes[i].name))
            attributes[count++] = forward->attributes[i];
    attributes[count++] = (weir_attribute){
        WEIR_FORWARD_INPUT_COUNT, {WEIR_I64, .data = ARENA_COPY(a, int64_t, &input_count, 1)}};
    return (ir_callee){forward->domain, arena_printf(a, "%s" WEIR_GRADIENT_SUFFIX, forward->name),
                       attributes, count};
}

/* Lists the inputs, the outputs at their real sizes, and the outputs' gradients. */
static void list_forward_values(use *u, const ir_node *call, const ir_node *const *gradients)
{
    ir_graph *g = u->g;
    weir_invocation forward = ir_invocation(call->call.callee);
    reserved_list absent = attribute_reserved(&forward, RESERVED_ABSENT);
    reserved_list bounded = attribute_reserved(&forward, RESERVED_REPORT);
    size_t inputs = (size_t)call->input_count, results = (size_t)call->call.result_count;
    size_t outputs = results - (size_t)min_i64((int64_t)bounded.count / 2, (int64_t)results);
    u->input_count = inputs + 2 * outputs;
    u->inputs = ARENA_ARRAY(u->arena, const ir_node *, u->input_count);
    for (size_t i = 0; i < inputs; i++)
        u->inputs[i] = call->inputs[i];
    for (size_t i = 0; i < absent.count; i++)
        if ((uint64_t)absent.items[i] < inputs)
            u->inputs[absent.items[i]] = NULL;

    for (size_t i = 0; i < outputs; i++) {
        const ir_node *room = ir_result(g, call, (int)i);
        probed_output real = {.rank = room->rank};
        for (int axis = 0; axis < room->rank; axis++)
            real.dims[axis] = room->dims[axis];
        for (size_t j = 0; outputs + j < results; j++) {
            uint64_t axis = (uint64_t)bounded.items[2 * j + 1];
            if (bounded.items[2 * j] != (int64_t)i || axis >= (uint64_t)room->rank)
                continue;
            real.bounded_axes |= 1u << axis;
            real.dims[axis] =
                ir_bind(g, ir_result(g, call, (int)(outputs + j)), 0, room->dims[axis]->high);
        }
        u->inputs[inputs + i] = trim(g, room, &real);
        if (dtype_is_float(room->dtype))
            u->inputs[inputs + outputs + i] =
                trim(g, gradients[i] ? gradients[i] : ir_full_like(g, room, 0), &real);
    }
}

void ir_operate_backward(ir_graph *g, const ir_node *call, const ir_node *const *gradients,
                         const ir_node **out_gradients)
{
    use u = {.g = g, .arena = arena_new(g->arena)};
    ir_callee callee = gradient_callee(u.arena, call);
    if (!registry_find(callee.domain, callee.name))
        ir_fail(g, WEIR_UNSUPPORTED,
                "operator \"%s\" of domain \"%s\" has no gradient; register \"%s\", or stop the "
                "gradient before it",
                call->call.callee->name, callee.domain, callee.name);
    list_forward_values(&u, call, gradients);
    size_t count = 0;
    for (int i = 0; i < call->input_count; i++)
        count += dtype_is_float(call->inputs[i]->dtype);
    const ir_node **results = ARENA_ARRAY(u.arena, const ir_node *, count);
    ir_operate(g, &callee, u.inputs, u.input_count, count, results);
    for (int i = 0; i < call->input_count && !ir_failed(g); i++) {
        const ir_node *x = call->inputs[i], *y = dtype_is_float(x->dtype) ? *results++ : NULL;
        if (y && (y->dtype != x->dtype || y->rank != x->rank))
            BUILD_INVALID(g, "operator \"%s\" gives %s as the gradient of input %d, which is %s",
                          callee.name, ir_type_text(g, y), i, ir_type_text(g, x));
        else if (y)
            out_gradients[i] = build_conform(g, y, x->dims, "pair the input and gradient", x);
    }
    arena_free(u.arena);
}
