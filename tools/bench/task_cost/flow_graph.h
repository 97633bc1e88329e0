/* The peer: a oneTBB flow graph of empty nodes. */
#ifndef WEIR_TOOLS_BENCH_TASK_COST_FLOW_GRAPH_H
#define WEIR_TOOLS_BENCH_TASK_COST_FLOW_GRAPH_H

#ifdef __cplusplus
extern "C" {
#endif

/* The earlier nodes that one waits for; -1 for none. */
typedef struct dag_node {
    int after[2];
} dag_node;

typedef struct flow_graph flow_graph;

flow_graph *flow_graph_build(const dag_node *nodes, int count);
void flow_graph_run(flow_graph *g);
void flow_graph_free(flow_graph *g);

#ifdef __cplusplus
}
#endif

#endif
