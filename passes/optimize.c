/* Runs the graph-to-graph passes. */
#include "passes/optimize.h"

#include "passes/constants.h"
#include "passes/layout.h"
#include "passes/merge_sort.h"
#include "passes/narrow_products.h"
#include "passes/shrink.h"
#include "passes/simplify.h"
#include "passes/split.h"

/* Checks a pass's result when assertions are on, frees its source, and shows it to the watcher. */
static ir_graph *advance(ir_graph *source, ir_graph *result, const char *name,
                         const pass_watcher *watcher)
{
#ifndef NDEBUG
    if (!ir_failed(result))
        result->error = ir_verify(result);
#endif
    if (result != source)
        ir_graph_free(source);
    pass_show(watcher, name, result);
    return result;
}

ir_graph *optimize(ir_graph *g, const layout_options *layout, const pass_watcher *watcher)
{
    if (!ir_failed(g))
        g = advance(g, pass_simplify(g), "simplify", watcher);
    if (!ir_failed(g))
        g = advance(g, pass_shrink_to_slices(g), "shrink", watcher);
    if (!ir_failed(g))
        g = advance(g, pass_sink_transposes(g), "transposes", watcher);
    if (!ir_failed(g) && !layout->is_for_gpu)
        g = advance(g, pass_narrow_products(g, layout), "narrow", watcher);
    if (!ir_failed(g))
        g = advance(g, pass_split_reductions(g, layout->is_for_gpu), "split", watcher);
    if (!ir_failed(g) && layout->is_for_gpu)
        g = advance(g, pass_expand_sorts(g), "sorts", watcher);
    if (!ir_failed(g))
        g = advance(g, pass_pack_weights(g, layout), "pack", watcher);
    if (!ir_failed(g))
        g = advance(g, pass_compute_shared_constants(g), "constants", watcher);
    return g;
}
