/* Leads a search: runs the whole model, checks its units apart, and then asks whether the two agree
 * and whether a NaN has reached an output. */
#include "runtime/base/quote.h"
#include "runtime/tensor.h"
#include "tools/model/debug/diagnosis.h"
#include "tools/model/releases.h"
#include "tools/model/variant.h"

#include <math.h>
#include <stdlib.h>

typedef struct request {
    search search;
    weir_model *model;
    const weir_feed *feeds, *references;
    size_t feed_count, reference_count;
    variant variant;
    ir_graph *graph;
    weir_diagnosis *diagnosis;
} request;

/* ---- The whole model ---------------------------------------------------------------------- */

static weir_status bring_to_cpu(arena *a, const char *kind, const weir_feed **feeds, size_t count)
{
    if (count && !*feeds)
        return status_new(WEIR_INVALID_ARGUMENT, "`%ss` is NULL", kind);
    weir_feed *copies = ARENA_COPY(a, weir_feed, *feeds, count);
    weir_tensor **held = tensors_new(a, count);
    for (size_t i = 0; i < count; i++) {
        if (!copies[i].name || !copies[i].tensor)
            return status_new(WEIR_INVALID_ARGUMENT, "%s %zu has no %s", kind, i,
                              copies[i].name ? "tensor" : "name");
        TRY(tensor_to_device(copies[i].tensor, DEVICE_CPU, &held[i]));
        copies[i].tensor = held[i];
    }
    *feeds = copies;
    return NULL;
}

/* Imports the variant that the feeds call for, as weir_model_select would. */
static weir_status import(request *r, bool is_retry)
{
    variant *v = &r->variant;
    TRY(variant_decide(v, is_retry));
    for (;;) {
        program_key tried = v->key;
        weir_status failure = variant_import(v, true, &r->graph);
        arena_defer(r->search.arena, free_graph, failure ? NULL : r->graph);
        if (!failure)
            return NULL;
        weir_status misfit = variant_decide(v, is_retry);
        if (!misfit && program_key_equals(v->key, tried))
            return failure;
        weir_status_free(failure);
        TRY(misfit);
    }
}

/* The evaluator checks the inputs before it computes anything, so it is asked for no output. */
static weir_status check_inputs(arena *a, const request *r, weir_tensor *const *inputs)
{
    ir_graph bare = *r->graph;
    bare.outputs.count = bare.checks.count = 0;
    weir_tensor **none;
    TRY(run_evaluator(a, &bare, inputs, &none));
    return variant_check_fixed_sizes(&r->variant);
}

static weir_status run_whole(request *r, weir_tensor ***out_inputs)
{
    search *s = &r->search;
    *out_inputs = ARENA_ARRAY(s->arena, weir_tensor *, r->feed_count);
    for (bool is_retry = false;; is_retry = true) {
        size_t count;
        TRY(import(r, is_retry));
        TRY(variant_gather_inputs(&r->variant, *out_inputs, &count));
        TRY(check_inputs(s->arena, r, *out_inputs));

        weir_options options;
        weir_program *program = NULL;
        weir_status_free(s->run_failure);
        s->run_failure = variant_options(r->model, r->graph, &options);
        if (!s->run_failure)
            s->run_failure =
                run_compiled(s->arena, s, r->graph, &options, &program, *out_inputs, &s->outputs);
        options_clear_dims(&options);

        program_key tried = r->variant.key;
        if (!weir_status_needs_specialising(s->run_failure))
            break;
        TRY(variant_decide(&r->variant, true));
        if (program_key_equals(r->variant.key, tried))
            break;
    }
    return is_fatal(s->run_failure) ? status_copy(s->run_failure) : NULL;
}

/* ---- The search --------------------------------------------------------------------------- */

static const unit *last_unit(const search *s)
{
    const unit_list *units = outline_units(s->o, NULL);
    return units->items[units->count - 1];
}

/* Every unit relies on these. */
static weir_status check_sizes(search *s)
{
    const ir_check_list *checks = &ir_schedule_of(&s->o->schedule, NULL)->checks;
    const unit *first = outline_units(s->o, NULL)->items[0];
    exhibit e = exhibit_of(s, first, &(cut_request){first, .known = s->values, .checks = checks});
    weir_tensor **none;
    weir_status status = run_evaluator(s->arena, e.cut->graph, e.feeds, &none);
    if (!status || is_fatal(status))
        return status;
    find_error(s, (exhibit){0}, status);
    weir_status_free(status);
    return NULL;
}

/* One that its reference has too is expected. */
static weir_status seek_nan(search *s)
{
    const product_list *outputs = &last_unit(s)->products;
    const exhibit *earliest = NULL;
    const char *reached = NULL;
    for (size_t i = 0; i < outputs->count; i++) {
        const product *p = &outputs->items[i];
        const exhibit *nan = s->taints[p->value->id].nan;
        size_t expected = p->reference ? census_of(p->reference).nan_count : 0;
        if (nan && census_of(s->outputs[i]).nan_count > expected &&
            (!earliest || nan->unit->number < earliest->unit->number)) {
            earliest = nan;
            reached = p->name;
        }
    }
    return earliest ? find_nan(s, *earliest, reached) : NULL;
}

/* With each unit close enough to its reference, the outputs may still have drifted from theirs. */
static void seek_drift(search *s)
{
    const unit *last = last_unit(s);
    for (size_t i = 0; i < last->products.count && !s->finding.fault; i++) {
        const product *p = &last->products.items[i];
        gap drift = p->reference ? gap_between(s->outputs[i], p->reference,
                                               search_tolerance(s, s->o->graph, p->reference))
                                 : (gap){0};
        if (!gap_departs(&drift))
            continue;
        exhibit e = exhibit_of(s, last, &(cut_request){last, p, 1, .known = s->o->inputs});
        if (search_excuses(s, &e, 0, &drift))
            search_note(s, "Output %s is %.2g from its reference, which rounding explains.",
                        quote_name(s->arena, p->name), drift.error);
        else
            find_drift(s, e, p, s->outputs[i]);
    }
}

static void add_notes(search *s, size_t reference_count)
{
    if (!s->finding.fault) {
        s->finding.text.arena = s->arena;
        buffer_printf(&s->finding.text, "no fault in %zu node%s\n", s->checked_count,
                      s->checked_count == 1 ? "" : "s");
        for (int side = 0; side < 2; side++)
            if (s->largest[side].unit)
                finding_add(s, "at most %.2g from the %s, in %s", s->largest[side].error,
                            side ? "references" : "evaluator", unit_text(s, s->largest[side].unit));
        if (s->rounded_count)
            finding_add(s, "apart from %zu that rounding explains", s->rounded_count);
    }
    if (s->first_nan && s->finding.fault != WEIR_FAULT_NAN)
        search_note(s, "There is a NaN in %s%s.", unit_text(s, s->first_nan->unit),
                    s->finding.fault ? " before that" : ", which does no harm");
    if (s->random_count)
        search_note(s, "Random nodes were not checked, nor was fusion.");
    if (s->o->matched_count < reference_count)
        search_note(s, "%zu of the %zu references name no tensor of the model.",
                    reference_count - s->o->matched_count, reference_count);
}

static weir_status seek(search *s)
{
    weir_tensor **apart = NULL;
    TRY(check_sizes(s));
    TRY(sweep_region(s->arena, s, NULL, NULL, &apart));
    bool is_repeatable = !s->has_stopped && !s->random_count;
    if (!s->finding.fault && !s->run_failure)
        TRY(seek_nan(s));
    if (!s->finding.fault && is_repeatable) {
        weir_status status = search_fusion(s, s->o->trusted_count ? NULL : apart);
        if (is_fatal(status))
            return status;
        if (status)
            search_note(s,
                        "Without the references the nodes fail apart, so fusion was not checked.");
        weir_status_free(status);
    }
    if (!s->finding.fault && s->run_failure)
        find_error(s, (exhibit){0}, s->run_failure);
    if (is_repeatable)
        seek_drift(s);
    return NULL;
}

static weir_status lead(void *context)
{
    request *r = context;
    search *s = &r->search;
    arena *a = s->arena;
    weir_tensor **inputs;
    TRY(bring_to_cpu(a, "feed", &r->feeds, r->feed_count));
    TRY(bring_to_cpu(a, "reference", &r->references, r->reference_count));
    TRY(variant_begin(r->model, r->feeds, r->feed_count, &r->variant));
    TRY(run_whole(r, &inputs));

    ir_graph *g = r->graph;
    s->o = outline_new(a, g, r->model->options, inputs, r->references, r->reference_count);
    if (r->reference_count && !s->o->matched_count)
        return status_new(WEIR_INVALID_ARGUMENT,
                          "no reference names a tensor of the model; the first is %s",
                          quote_name(a, r->references[0].name));
    s->notes.arena = a;
    s->taints = ARENA_ARRAY(a, taint, g->nodes.count);
    s->values = tensors_new(a, g->nodes.count);
    for (size_t i = 0; i < g->inputs.count; i++)
        tensor_put(&s->values[g->inputs.items[i]->id], inputs[i]);
    TRY(seek(s));
    add_notes(s, r->reference_count);
    diagnosis_fill(r->diagnosis, s);
    return NULL;
}

/* A cut has its fixed sizes built in, and is not worth a place in the cache. */
static weir_options options_for_cuts(const weir_options *whole)
{
    weir_options options = *whole;
    options.dims = NULL;
    options.has_cache_setting = true;
    options.cache_folder = NULL;
    options.report = NULL;
    return options;
}

weir_status model_debug(weir_pool *pool, weir_model *model, const weir_feed *feeds,
                        size_t feed_count, const weir_feed *references, size_t reference_count,
                        double tolerance, compiler *compile, weir_diagnosis **out_diagnosis)
{
    if (out_diagnosis)
        *out_diagnosis = NULL;
    if (!model || !out_diagnosis)
        return missing_argument(model ? "out_diagnosis" : "model");
    if (isnan(tolerance))
        return status_new(WEIR_INVALID_ARGUMENT, "`scale_tol` is NaN");
    request r = {{arena_new_root(), .pool = pool, .compile = compile,
                  .cut_options = options_for_cuts(model->options), .tolerance = tolerance},
                 model,
                 feeds,
                 references,
                 feed_count,
                 reference_count,
                 .diagnosis = calloc(1, sizeof(weir_diagnosis))};
    weir_status status = r.search.arena && r.diagnosis && (r.diagnosis->arena = arena_new_root())
                             ? arena_guard(lead, &r)
                             : status_out_of_memory();
    weir_status_free(r.search.run_failure);
    arena_free(r.search.arena);
    variant_end(&r.variant);
    if (status)
        weir_diagnosis_free(r.diagnosis);
    else
        *out_diagnosis = r.diagnosis;
    return status;
}

weir_status weir_model_debug(weir_pool *pool, weir_model *model, const weir_feed *feeds,
                             size_t feed_count, const weir_feed *references, size_t reference_count,
                             double scale_tol, weir_diagnosis **out_diagnosis)
{
    return model_debug(pool, model, feeds, feed_count, references, reference_count, scale_tol,
                       weir_compile, out_diagnosis);
}
