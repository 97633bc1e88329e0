/* Graphs of kernels, which run in a random order that their edges allow. */
#include "tests/cuda/stand_in/launch.h"

#include <stdlib.h>
#include <string.h>

struct CUgraphNode_st {
    cu_graph graph;
    size_t index;
};

typedef struct {
    launch launch;
    size_t *predecessors, predecessor_count;
} node;

struct CUgraph_st {
    bool exists;
    node *nodes;
    size_t count;
};

struct CUgraphExec_st {
    struct CUgraph_st copy;
    cu_graph source;
    moment last_launch;
    history before;
};

static cu_result check_graph(cu_graph graph)
{
    return graph && graph->exists ? 0 : violation(INVALID_VALUE, "the graph does not exist");
}

static cu_result destroy(cu_graph graph)
{
    CHECK(check_graph(graph));
    for (size_t i = 0; i < graph->count; i++) {
        free(graph->nodes[i].launch.words);
        free(graph->nodes[i].predecessors);
    }
    free(graph->nodes);
    *graph = (struct CUgraph_st){0};
    state.counts.graphs--;
    return 0;
}

cu_result cuGraphCreate(cu_graph *out_graph, unsigned flags)
{
    ENTER(cuGraphCreate, NEEDS_CONTEXT);
    if (flags)
        return violation(INVALID_VALUE, "the flags must be 0");
    *out_graph = handle_new(sizeof **out_graph);
    (*out_graph)->exists = true;
    state.counts.graphs++;
    return 0;
}

cu_result cuGraphDestroy(cu_graph graph)
{
    ENTER(cuGraphDestroy, NEEDS_CONTEXT);
    return destroy(graph);
}

cu_result cuGraphAddKernelNode(cu_node *out_node, cu_graph graph, const cu_node *predecessors,
                               size_t predecessor_count, const cu_kernel_node *kernel)
{
    ENTER(cuGraphAddKernelNode, NEEDS_CONTEXT);
    CHECK(check_graph(graph));
    for (size_t i = 0; i < predecessor_count; i++) {
        if (predecessors[i]->graph != graph)
            return violation(INVALID_VALUE, "a predecessor is of another graph");
        for (size_t j = 0; j < i; j++)
            if (predecessors[i] == predecessors[j])
                return violation(INVALID_VALUE, "a predecessor is named twice");
    }
    node n = {.predecessor_count = predecessor_count};
    CHECK(launch_make(kernel, &n.launch));
    n.predecessors = resized(NULL, predecessor_count * sizeof *n.predecessors);
    for (size_t i = 0; i < predecessor_count; i++)
        n.predecessors[i] = predecessors[i]->index;
    graph->nodes = resized(graph->nodes, (graph->count + 1) * sizeof n);
    graph->nodes[graph->count] = n;
    *out_node = handle_new(sizeof **out_node);
    **out_node = (struct CUgraphNode_st){graph, graph->count++};
    return 0;
}

static void *copy_of(const void *bytes, size_t size)
{
    void *copy = resized(NULL, size);
    return size ? memcpy(copy, bytes, size) : copy;
}

cu_result cuGraphInstantiateWithFlags(cu_graph_exec *out, cu_graph graph,
                                      __attribute__((unused)) unsigned long long flags)
{
    ENTER(cuGraphInstantiateWithFlags, NEEDS_CONTEXT);
    CHECK(check_graph(graph));
    node *nodes = copy_of(graph->nodes, graph->count * sizeof *nodes);
    for (node *n = nodes; n < nodes + graph->count; n++) {
        n->launch.words = copy_of(n->launch.words, n->launch.word_count * sizeof(uint64_t));
        n->predecessors = copy_of(n->predecessors, n->predecessor_count * sizeof(size_t));
    }
    *out = handle_new(sizeof **out);
    **out = (struct CUgraphExec_st){{true, nodes, graph->count}, .source = graph};
    state.counts.graphs++;
    return 0;
}

/* Launches that are already queued keep the old parameters. */
cu_result cuGraphExecKernelNodeSetParams(cu_graph_exec exec, cu_node which,
                                         const cu_kernel_node *kernel)
{
    ENTER(cuGraphExecKernelNodeSetParams, NEEDS_CONTEXT);
    CHECK(check_graph(&exec->copy));
    if (which->graph != exec->source || !which->graph->exists || which->index >= exec->copy.count)
        return violation(INVALID_VALUE, "the node is not in the graph that was instantiated");
    launch changed = {0};
    CHECK(launch_make(kernel, &changed));
    free(exec->copy.nodes[which->index].launch.words);
    exec->copy.nodes[which->index].launch = changed;
    return 0;
}

cu_result cuGraphExecDestroy(cu_graph_exec exec)
{
    ENTER(cuGraphExecDestroy, NEEDS_CONTEXT);
    CHECK(destroy(&exec->copy));
    free(exec->before.counts);
    exec->before = (history){0};
    return 0;
}

/* After all that it needs. */
static cu_result push_node(cu_graph graph, size_t index, bool *is_pushed, cu_stream stream)
{
    if (is_pushed[index])
        return 0;
    is_pushed[index] = true;
    const node *n = &graph->nodes[index];
    for (size_t i = 0; i < n->predecessor_count; i++)
        CHECK(push_node(graph, n->predecessors[i], is_pushed, stream));
    return launch_push(&n->launch, stream);
}

cu_result cuGraphLaunch(cu_graph_exec exec, cu_stream stream)
{
    ENTER(cuGraphLaunch, NEEDS_CONTEXT);
    cu_graph graph = &exec->copy;
    CHECK(check_graph(graph));
    CHECK(stream_open(&stream));
    stream_wait(stream, exec->last_launch, &exec->before);
    bool *is_pushed = memset(resized(NULL, graph->count), false, graph->count);
    cu_result result = 0;
    for (size_t i = 0; i < graph->count && !result; i++) {
        result = push_node(graph, i + next_random() % (graph->count - i), is_pushed, stream);
        result = result ? result : push_node(graph, i, is_pushed, stream);
    }
    free(is_pushed);
    exec->last_launch = (moment){stream, stream->queued};
    history_merge(&exec->before, exec->last_launch, &stream->before);
    return result;
}
