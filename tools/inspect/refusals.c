/* Says why fusion stopped at each step's result, in terms of the nodes that read it. */
#include "ir/position.h"
#include "passes/attention.h"
#include "passes/uses.h"
#include "tools/inspect/inspection.h"

typedef struct explainer {
    weir_inspection *in;
    arena *arena;
    const node_uses *uses;
    bool *is_output;            /* by id, of the node that has the memory */
    const fusion_group **homes; /* by id: a group that computes it */
} explainer;

/* What reads a target through reshapes; `product` and `repeater`, through any views. */
typedef struct readers {
    const ir_node *first, *product, *structure;
    const ir_node *not_elementwise; /* the first that no epilogue could hold */
    const ir_node *repeater;        /* the first that reads an element more than once */
} readers;

static void keep_first(const ir_node **kept, const ir_node *node, bool qualifies)
{
    if (qualifies && (!*kept || node->id < (*kept)->id))
        *kept = node;
}

static readers find_readers(const explainer *x, const ir_node *target)
{
    enum { MOST_VIEWS = 256 };
    readers found = {0};
    struct {
        const ir_node *node;
        bool is_direct;
    } pending[MOST_VIEWS] = {{target, true}};
    for (int next = 0, count = 1; next < count; next++) {
        const node_list *users = &x->uses[pending[next].node->id].users;
        for (size_t i = 0; i < users->count; i++) {
            const ir_node *user = users->items[i];
            ir_family family = ir_op_family(user->op);
            bool is_direct = pending[next].is_direct && user->op != IR_RESHAPE;
            keep_first(&found.first, user, is_direct);
            keep_first(&found.not_elementwise, user, is_direct && family != IR_ELEMENTWISE);
            keep_first(&found.structure, user, is_direct && family == IR_STRUCTURE);
            keep_first(&found.product, user, family == IR_ANCHOR);
            keep_first(&found.repeater, user,
                       user->op == IR_BROADCAST || user->op == IR_WINDOW || user->op == IR_GATHER);
            if (ir_is_view(user) && count < MOST_VIEWS) {
                pending[count].node = user;
                pending[count++].is_direct = pending[next].is_direct && user->op == IR_RESHAPE;
            }
        }
    }
    return found;
}

/* ---- Wording ------------------------------------------------------------------------------ */

/* Such as: Softmax "scores". */
static const char *who(const explainer *x, const ir_node *node)
{
    int32_t source = node ? source_of(x->in, node->origin) : WEIR_NO_ID;
    if (source == WEIR_NO_ID)
        return node ? arena_printf(x->arena, "a %s", ir_op_name(node->op)) : "its reader";
    const weir_inspected_node *named = &x->in->source.nodes[source];
    return arena_printf(x->arena, "%s \"%s\"", named->op, named->name);
}

PRINTF_LIKE(4, 5)
static weir_inspected_refusal refuse(const explainer *x, const char *reason, const ir_node *reader,
                                     const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_printf_v(x->in->arena, format, arguments);
    va_end(arguments);
    return (weir_inspected_refusal){reason, message,
                                    reader ? source_of(x->in, reader->origin) : WEIR_NO_ID};
}

static weir_inspected_refusal as_shared(const explainer *x, readers r, size_t reader_count)
{
    return refuse(x, "shared", r.first, "%zu steps read it, so it is computed once and stored",
                  reader_count);
}

static weir_inspected_refusal as_across_regions(const explainer *x, const ir_node *reader)
{
    return refuse(x, "region", reader, "%s is inside a branch or loop that this is outside",
                  who(x, reader));
}

static weir_inspected_refusal as_limit(const explainer *x, const ir_node *reader)
{
    return refuse(x, "limit", reader, "with %s, one kernel would pass the limit on its size",
                  who(x, reader));
}

static weir_inspected_refusal explain_memory(const explainer *x, const ir_node *target, readers r)
{
    if (x->is_output[target->id])
        return refuse(x, "output", NULL, "it is an output of the model");
    if (!r.structure)
        return refuse(x, "operand", r.product,
                      "%s rereads its operands, so it takes them from memory", who(x, r.product));
    const char *use = r.structure->op == IR_BIND
                          ? "needs it as a size, before later steps are sized"
                      : r.structure->op == IR_CALL ? "is a function of the host, which reads memory"
                                                   : "passes it into or out of a branch or loop";
    return refuse(x, "control", r.structure, "%s %s", who(x, r.structure), use);
}

static weir_inspected_refusal explain_epilogue(const explainer *x, const fusion_group *group,
                                               readers r, size_t reader_count)
{
    const fusion_group *home = r.first ? x->homes[r.first->id] : NULL;
    if (r.first && r.first->region != group->region)
        return as_across_regions(x, r.first);
    if (r.not_elementwise)
        return refuse(x, "epilogue", r.not_elementwise,
                      "only elementwise work can follow a product, and %s starts with \"%s\"",
                      who(x, r.not_elementwise), ir_op_name(r.not_elementwise->op));
    if (home && home->anchor && home->anchor != group->anchor)
        return refuse(x, "taken", r.first, "%s went to the kernel of its other operand, from %s",
                      who(x, r.first), who(x, home->anchor));
    if (reader_count > 1)
        return as_shared(x, r, reader_count);
    if (home && home->kind != GROUP_MAP)
        return refuse(x, "epilogue", r.first,
                      "what %s computes is needed both by a reduction and after it",
                      who(x, r.first));
    return refuse(x, "epilogue", r.first,
                  "the elementwise work from %s on does not end in one value that could be stored",
                  who(x, r.first));
}

static weir_inspected_refusal explain(const explainer *x, const fusion_group *group,
                                      size_t reader_count)
{
    readers r = find_readers(x, group->target);
    switch (group->refusal) {
    case REFUSAL_ENDS_EPILOGUE:
        return explain_epilogue(x, group, r, reader_count);
    case REFUSAL_LIMIT:
        return as_limit(x, r.first);
    case REFUSAL_LAST_AXIS:
        return refuse(x, "layout", r.first,
                      "it moves the last axis, which the kernel of %s could only gather",
                      who(x, r.first));
    case REFUSAL_REPEATED:
        if (reader_count > 1)
            return as_shared(x, r, reader_count);
        r.first = r.repeater ? r.repeater : r.first;
        return refuse(x, "repeated", r.first,
                      "%s reads its elements more than once, and would compute them each time",
                      who(x, r.first));
    case REFUSAL_REGION:
        return as_across_regions(x, r.first);
    case REFUSAL_CONCAT:
        return refuse(x, "concat", r.first,
                      "each piece of the concat is written into place by a kernel of its own");
    case REFUSAL_REDUCTION:
        return refuse(x, "reduction", r.first,
                      "the kernel of %s does not run in the order of this reduction's results",
                      who(x, r.first));
    case REFUSAL_SERIAL:
        return refuse(x, "serial", r.first, "a %s walks its axis in order, in memory",
                      ir_op_name(group->target->op));
    default:
        return explain_memory(x, group->target, r);
    }
}

static weir_inspected_refusal explain_attention(const explainer *x, const fusion_group *group)
{
    const ir_node *product = find_readers(x, group->target).product;
    if (group->attention_refusal == ATTENTION_HEAD_SIZE)
        return refuse(x, "attention", product,
                      "it is not fused as attention, which needs heads of a fixed size up to %d",
                      ATTENTION_MAX_HEAD_SIZE);
    return refuse(x, "attention", product, "it is not fused as attention, because %s",
                  group->attention_refusal == ATTENTION_WEIGHTS_NEEDED
                      ? "something else needs the softmax too"
                      : "its scores do not come, element for element, from a matmul of its own");
}

/* ---- Steps -------------------------------------------------------------------------------- */

static void explain_step(const explainer *x, weir_inspected_step *step, const fusion_group *group)
{
    weir_inspection *in = x->in;
    weir_inspected_refusal *refusals = ARENA_ARRAY(in->arena, weir_inspected_refusal, 2);
    weir_ids readers_of_result = in->buffers[step->writes.items[0]].readers;
    size_t reader_count = 0;
    const fusion_group *previous = NULL;
    for (size_t i = 0; i < readers_of_result.count; i++) { /* a group may have several steps */
        const task *reader = in->tables->steps.items[readers_of_result.items[i]].task;
        reader_count += !reader || reader->group != previous;
        previous = reader ? reader->group : NULL;
    }
    if (group->attention_refusal)
        refusals[step->refusal_count++] = explain_attention(x, group);
    refusals[step->refusal_count++] = explain(x, group, reader_count);
    step->refusals = LIST_ADDRESSES(in->arena, refusals, step->refusal_count);
}

void explain_refusals(weir_inspection *in)
{
    const ir_graph *g = in->compilation.g;
    arena *a = arena_new(in->arena);
    explainer x = {in, a, find_uses(a, g), ARENA_ARRAY(a, bool, g->nodes.count),
                   ARENA_ARRAY(a, const fusion_group *, g->nodes.count)};
    for (size_t i = 0; i < g->outputs.count; i++)
        x.is_output[ir_storage(g->outputs.items[i].value)->id] = true;
    for (size_t i = 0; i < in->scheduled.tasks.count; i++) {
        const fusion_group *group = in->scheduled.tasks.items[i].group;
        for (size_t k = 0; k < group->members.count; k++)
            x.homes[group->members.items[k]->id] = group;
    }

    /* The pieces of a concat have one target, and so one explanation. */
    const weir_inspected_step **first = ARENA_ARRAY(a, const weir_inspected_step *, g->nodes.count);
    for (size_t i = 0; i < in->model.step_count; i++) {
        const task *t = in->tables->steps.items[i].task;
        if (!t)
            continue;
        const weir_inspected_step **known = &first[t->group->target->id];
        if (!*known) {
            *known = &in->steps[i];
            explain_step(&x, &in->steps[i], t->group);
        }
        in->steps[i].refusals = (*known)->refusals;
        in->steps[i].refusal_count = (*known)->refusal_count;
    }
    arena_free(a);
}
