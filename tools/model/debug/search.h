/* One search for a model's fault. Everything here runs under arena_guard. */
#ifndef WEIR_TOOLS_MODEL_DEBUG_SEARCH_H
#define WEIR_TOOLS_MODEL_DEBUG_SEARCH_H

#include "tools/model/debug/gap.h"
#include "tools/model/debug/outline.h"

#include <weir/debug.h>

/* A cut, with the inputs that it had when something was seen in it. */
typedef struct exhibit {
    const unit *unit; /* its last */
    const cut *cut;
    weir_tensor **feeds;
} exhibit;

typedef struct finding {
    weir_fault fault;
    const char *origin, *tensor;
    buffer text;
    exhibit exhibit;        /* with no cut if no part of the model shows the fault */
    weir_tensor **expected; /* for each of the cut's outputs; NULL after an error */
} finding;

/* The units in which a value's NaNs and infinities began. */
typedef struct taint {
    const exhibit *nan;
    const unit *infinity;
} taint;

typedef weir_status compiler(const weir_graph *graph, const weir_options *options,
                             weir_program **out_program);

typedef struct search {
    arena *arena;
    outline *o;
    weir_pool *pool;
    compiler *compile;
    weir_options cut_options;
    double tolerance; /* negative for the default */

    weir_status run_failure; /* of the whole model */
    weir_tensor **outputs;   /* likewise */

    weir_tensor **values; /* by id */
    taint *taints;        /* by id */
    finding finding;
    bool has_stopped; /* at a unit that could not be run, though the whole model can */

    const exhibit *first_nan;
    size_t checked_count, random_count, rounded_count;
    struct {
        double error;
        const unit *unit;
        const char *tensor;
    } largest[2]; /* of the gaps that passed: from the evaluator, and from a reference */
    buffer notes;
} search;

/* weir_model_debug, with a compiler in which tests can plant faults. */
weir_status model_debug(weir_pool *pool, weir_model *model, const weir_feed *feeds,
                        size_t feed_count, const weir_feed *references, size_t reference_count,
                        double tolerance, compiler *compile, weir_diagnosis **out_diagnosis);

/* ---- pieces.c: running parts of the model -------------------------------------------------- */

/* Units [first, end) of a region, compiled with each one's products in memory. */
typedef struct piece {
    const unit_list *units;
    size_t first, end;
    bool trusts;
    product_list products;
    const cut *cut;
    weir_program *program; /* NULL until it is first run */
} piece;

/* As many units from `first`, and before `end`, as have products that fit in a budget of memory. */
piece *piece_new(arena *a, search *s, const unit_list *units, size_t first, size_t end,
                 weir_tensor *const *values, bool trusts);

/* Gives a tensor for each product, and puts in `values` those that later units read. */
weir_status piece_run(arena *a, search *s, piece *p, weir_tensor **values, weir_tensor ***out_got);

/* Takes out of `values` what no unit after the piece needs. For the top level. */
void piece_forget(const search *s, const piece *p, weir_tensor **values);

/* The arena holds the outputs, and `*program`, if it compiles that, lasts as long as the graph. */
weir_status run_compiled(arena *a, const search *s, const ir_graph *g, const weir_options *options,
                         weir_program **program, weir_tensor *const *feeds,
                         weir_tensor ***out_outputs);
weir_status run_evaluator(arena *a, const ir_graph *g, weir_tensor *const *feeds,
                          weir_tensor ***out_outputs);

/* It lasts as long as the search, unless exhibit_free ends it. */
exhibit exhibit_of(search *s, const unit *last, const cut_request *request);
exhibit exhibit_of_unit(search *s, const unit *u, weir_tensor *const *known);

static inline void exhibit_free(exhibit e)
{
    arena_free(e.cut->graph->shared);
}

/* Whether a failure is the machine's, rather than something to find in the model. */
bool is_fatal(weir_status status);

/* Consumes the status of an evaluation that the search can do without. A lack of memory must not
 * change what is found, so that jumps to the arena's guard. */
bool has_evaluated(weir_status status);

double search_tolerance(const search *s, const ir_graph *g, const weir_tensor *expected);

/* Whether to let a departure of the exhibit's output `index` pass as rounding. */
bool search_excuses(const search *s, const exhibit *e, size_t index, const gap *observed);

/* ---- sweep.c and regions.c ----------------------------------------------------------------- */

/* Checks each unit of a region by itself, until there is a finding. Unless there is one, or the
 * search has stopped, gives the products of the last. `pieces` starts as NULLs, one for each unit,
 * and is NULL at the top level, which runs once. */
weir_status sweep_region(arena *a, search *s, const ir_region *region, piece **pieces,
                         weir_tensor ***out_yields);

/* Moves the finding to a node inside the branches and loops of its exhibit, if one shows it. */
weir_status search_inside(search *s);

/* ---- fusion.c ------------------------------------------------------------------------------ */

/* Compares the whole model's run with its units run apart, of which `apart` are the outputs unless
 * it is NULL, and finds the fewest neighbours that go wrong together. */
weir_status search_fusion(search *s, weir_tensor *const *apart);

/* ---- findings.c: each sets the finding ----------------------------------------------------- */

/* Borrows `error`. The exhibit may be zeroed. */
void find_error(search *s, exhibit e, weir_status error);

/* The NaN began in the exhibit, and reached the tensor named `reached`. */
weir_status find_nan(search *s, exhibit e, const char *reached);

/* `expected` has a tensor for each of the exhibit's outputs. */
void find_departure(search *s, weir_fault fault, exhibit e, const product *p,
                    const weir_tensor *got, weir_tensor *const *expected, size_t index);

/* For an output that departs although each unit is close enough to its reference. */
void find_drift(search *s, exhibit e, const product *p, const weir_tensor *got);

/* Adds an indented line to the finding, or a line to the notes. */
void finding_add(search *s, const char *format, ...) PRINTF_LIKE(2, 3);
void search_note(search *s, const char *format, ...) PRINTF_LIKE(2, 3);

/* The unit's origin, escaped. */
const char *unit_text(const search *s, const unit *u);

#endif
