/* Runs the graph-to-graph passes. */
#include "passes/optimize.h"

#include "passes/constants.h"
#include "passes/layout.h"
#include "passes/merge_sort.h"
#include "passes/narrow_products.h"
#include "passes/shrink.h"
#include "passes/simplify.h"
#include "passes/split.h"

/* Checks a pass's result when assertions are on, and frees its source. */
static ir_graph *advance(ir_graph *source, ir_graph *result)
{
#ifndef NDEBUG
    if (!ir_failed(result))
        result->error = ir_verify(result);
#endif
    if (result != source)
        ir_graph_free(source);
    return result;
}

ir_graph *optimize(ir_graph *g, const layout_options *layout)
{
    if (!ir_failed(g))
        g = advance(g, pass_simplify(g));
    if (!ir_failed(g))
        g = advance(g, pass_shrink_to_slices(g));
    if (!ir_failed(g))
        g = advance(g, pass_sink_transposes(g));
    if (!ir_failed(g) && !layout->is_for_gpu)
        g = advance(g, pass_narrow_products(g, layout));
    if (!ir_failed(g) && layout->is_for_gpu)
        g = advance(g, pass_split_reductions(g));
    if (!ir_failed(g) && layout->is_for_gpu)
        g = advance(g, pass_expand_sorts(g));
    if (!ir_failed(g))
        g = advance(g, pass_pack_weights(g, layout));
    if (!ir_failed(g))
        g = advance(g, pass_compute_shared_constants(g));
    return g;
}
