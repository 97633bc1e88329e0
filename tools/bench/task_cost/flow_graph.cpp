// flow_graph.h, with oneTBB's default pool.
#include "flow_graph.h"

#include <deque>
#include <oneapi/tbb/flow_graph.h>
#include <vector>

using tbb::flow::continue_msg;
using empty_node = tbb::flow::continue_node<continue_msg>;

struct flow_graph {
    tbb::flow::graph graph;
    std::deque<empty_node> nodes;
    std::vector<empty_node *> roots;
};

flow_graph *flow_graph_build(const dag_node *nodes, int count)
{
    auto *g = new flow_graph;
    for (int i = 0; i < count; i++) {
        empty_node &node = g->nodes.emplace_back(g->graph, [](const continue_msg &) {});
        for (int earlier : nodes[i].after)
            if (earlier >= 0)
                tbb::flow::make_edge(g->nodes[earlier], node);
        if (nodes[i].after[0] < 0)
            g->roots.push_back(&node);
    }
    return g;
}

void flow_graph_run(flow_graph *g)
{
    for (empty_node *root : g->roots)
        root->try_put(continue_msg());
    g->graph.wait_for_all();
}

void flow_graph_free(flow_graph *g)
{
    delete g;
}
