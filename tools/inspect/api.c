/* The public functions that read an inspection: they check their arguments, and set the guard. */
#include "tools/inspect/print/print.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

const weir_inspected_model *weir_inspection_model(const weir_inspection *inspection)
{
    return inspection ? &inspection->model : NULL;
}

const char *weir_inspection_stage(const weir_inspection *inspection, size_t index)
{
    return inspection && index < inspection->stages.count ? inspection->stages.items[index] : NULL;
}

bool is_graph_stage(const weir_inspection *in, const char *stage)
{
    for (size_t i = 1; i <= in->graph_stage_count; i++)
        if (is_word(stage, in->stages.items[i]))
            return true;
    return false;
}

static const char *why_absent(const weir_inspection *in, const char *stage)
{
    if (in->model.blocker_count)
        return "the model cannot be compiled, so it has";
    if (!in->tables)
        return "the model is already compiled, so it has";
    if (is_word(stage, "cuda") || is_word(stage, "ptx"))
        return "without a GPU's target, such as sm_80, there is";
    return is_code_stage(stage) ? "without a CPU's target there is" : "there is";
}

weir_status check_stage(const weir_inspection *in, const char *stage)
{
    char names[256] = "";
    for (size_t i = 0, length = 0; i < in->stages.count; i++) {
        if (is_word(stage, in->stages.items[i]))
            return NULL;
        length += (size_t)snprintf(names + length, sizeof names - length, "%s%s", i ? ", " : "",
                                   in->stages.items[i]);
    }
    return status_new(WEIR_INVALID_ARGUMENT, "%s no stage \"%s\"\n  the stages are %s",
                      why_absent(in, stage), stage, names);
}

/* ---- Graphs and code ---------------------------------------------------------------------- */

typedef struct query {
    weir_inspection *in;
    const char *stage;
    int32_t kernel;
    const stage_graph *graph;
    const char *code;
} query;

static weir_status answer(void *context)
{
    query *q = context;
    return is_code_stage(q->stage) ? code_at_stage(q->in, q->kernel, q->stage, &q->code)
                                   : graph_at_stage(q->in, q->stage, &q->graph);
}

weir_status weir_inspection_graph(weir_inspection *inspection, const char *stage,
                                  const weir_inspected_graph **out_graph)
{
    if (out_graph)
        *out_graph = NULL;
    if (!inspection || !stage || !out_graph)
        return missing_argument(!inspection ? "inspection" : !stage ? "stage" : "out_graph");
    TRY(check_stage(inspection, stage));
    if (!is_graph_stage(inspection, stage))
        return status_new(WEIR_INVALID_ARGUMENT, "the stage \"%s\" is not a graph", stage);
    query q = {inspection, .stage = stage};
    TRY(arena_guard(answer, &q));
    *out_graph = &q.graph->public;
    return NULL;
}

weir_status weir_inspection_code(weir_inspection *inspection, int32_t kernel, const char *stage,
                                 const char **out_text)
{
    if (out_text)
        *out_text = NULL;
    if (!inspection || !stage || !out_text)
        return missing_argument(!inspection ? "inspection" : !stage ? "stage" : "out_text");
    TRY(check_stage(inspection, stage));
    if (!is_code_stage(stage))
        return status_new(WEIR_INVALID_ARGUMENT, "the stage \"%s\" is not code", stage);
    if (kernel < 0 || (size_t)kernel >= inspection->model.kernel_count)
        return status_new(WEIR_INVALID_ARGUMENT,
                          "there is no kernel %" PRId32 ": the model has %zu", kernel,
                          inspection->model.kernel_count);
    query q = {inspection, stage, .kernel = kernel};
    TRY(arena_guard(answer, &q));
    *out_text = q.code;
    return NULL;
}

/* ---- Texts -------------------------------------------------------------------------------- */

typedef struct writing {
    weir_status (*write)(void *context, buffer *out);
    void *context;
    buffer text;
} writing;

static weir_status run_writer(void *context)
{
    writing *w = context;
    return w->write(w->context, &w->text);
}

weir_status write_text(weir_status (*write)(void *context, buffer *out), void *context,
                       char **out_text)
{
    writing w = {write, context, {.arena = arena_new_root()}};
    weir_status status = w.text.arena ? arena_guard(run_writer, &w) : status_out_of_memory();
    if (!status && !(*out_text = strdup(buffer_text(&w.text))))
        status = status_out_of_memory();
    arena_free(w.text.arena);
    return status;
}

typedef struct print_request {
    view view;
    const char *node, *format;
    int radius;
} print_request;

static weir_status print_view(void *context, buffer *out)
{
    print_request *r = context;
    view *v = &r->view;
    v->out = out;
    v->arena = out->arena;
    if (is_graph_stage(v->in, v->stage))
        TRY(graph_at_stage(v->in, v->stage, &v->graph));
    int radius = r->radius >= 0 ? r->radius : !is_code_stage(v->stage);
    TRY(select_neighbourhood(v, r->node, radius));
    return is_word(r->format, "json")  ? print_json(v)
           : is_word(r->format, "dot") ? print_dot(v)
                                       : print_text(v);
}

weir_status weir_inspection_render(weir_inspection *inspection, const char *stage, const char *node,
                                   int radius, const char *format, char **out_text)
{
    if (out_text)
        *out_text = NULL;
    if (!inspection || !format || !out_text)
        return missing_argument(!inspection ? "inspection" : !format ? "format" : "out_text");
    if (!is_word(format, "text") && !is_word(format, "json") && !is_word(format, "dot"))
        return status_new(WEIR_INVALID_ARGUMENT, "the format must be text, json or dot, not \"%s\"",
                          format);
    stage = stage ? stage : "summary";
    TRY(check_stage(inspection, stage));
    view v = {
        .in = inspection, .m = &inspection->model, .stage = stage, .graph = &inspection->source};
    return write_text(print_view, &(print_request){v, node, format, radius}, out_text);
}
