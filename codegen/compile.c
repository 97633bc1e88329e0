/* The driver: takes a graph through every pass, to an executable. */
#include "codegen/compile.h"

#include "codegen/cpu/dots.h"
#include "codegen/cuda/modules.h"
#include "codegen/embed/embed.h"
#include "codegen/image.h"
#include "codegen/pipeline.h"
#include "codegen/write.h"
#include "ir/rewrite.h"
#include "passes/constants.h"
#include "passes/isolate.h"
#include "passes/plan.h"

#include <string.h>

enum { MAX_NAMES_LISTED = 20, LARGE_WEIGHTS = 2 << 20 };

/* ---- Graph passes ------------------------------------------------------------------------- */

/* Maps each name to its symbol, and lists the first few for people. */
static map find_named_sizes(arena *a, const ir_graph *g, buffer *names)
{
    map symbols = {0};
    for (size_t i = 0; i < g->inputs.count; i++) {
        const ir_node *input = g->inputs.items[i];
        for (int axis = 0; axis < input->rank; axis++) {
            const expr *dim = input->dims[axis];
            if (expr_is_constant(dim) || map_get(&symbols, dim->name, strlen(dim->name)))
                continue;
            if (symbols.count < MAX_NAMES_LISTED)
                buffer_printf(names, "%s\"%s\"", symbols.count ? ", " : "", dim->name);
            else if (symbols.count == MAX_NAMES_LISTED)
                buffer_printf(names, ", ...");
            map_put(a, &symbols, dim->name, strlen(dim->name), dim);
        }
    }
    return symbols;
}

static weir_status find_fixed_sizes(const compilation *c, map *sizes)
{
    buffer names = {.arena = c->arena};
    map symbols = find_named_sizes(c->arena, c->source, &names);
    for (const fixed_dim *dim = c->options->dims; dim; dim = dim->next) {
        const expr *symbol = map_get(&symbols, dim->name, strlen(dim->name));
        if (!symbol)
            return status_new(WEIR_INVALID_ARGUMENT, "no input has a size named \"%s\": %s%s",
                              dim->name, names.size ? "the names are " : "every size is fixed",
                              buffer_text(&names));
        map_put_pointer(c->arena, sizes, symbol, &dim->size);
    }
    return NULL;
}

static weir_status check_pass(const ir_graph *g, __attribute__((unused)) const char *name)
{
    if (ir_failed(g))
        return status_copy(g->error);
#ifndef NDEBUG
    TRY(status_context(ir_verify(g), "after %s", name));
#endif
    return NULL;
}

weir_status compile_passes(compilation *c)
{
    options_report(c->options, "optimizing", 0, 1);
    map sizes = {0};
    TRY(find_fixed_sizes(c, &sizes));
    ir_graph *fixed = ir_clone(c->arena, c->source, &sizes);
    TRY(check_pass(c->g = fixed, "fixing sizes"));
    c->g = pass_raise_sizes(fixed, &c->premises);
    if (c->g != fixed)
        ir_graph_free(fixed);
    TRY(check_pass(c->g, "raising sizes"));
    pass_show(c->watcher, "sizes", c->g);
    const cpu_target *cpu = c->target.cpu;
    layout_options layout = cpu ? cpu_layout(cpu) : (layout_options){.is_for_gpu = true};
    c->g = optimize(c->g, &layout, c->watcher);
    TRY(check_pass(c->g, "optimizing"));
    isolate(c->g);
    pass_show(c->watcher, "isolate", c->g);
    options_report(c->options, "optimizing", 1, 1);
    return check_pass(c->g, "isolating");
}

/* ---- The pipeline ------------------------------------------------------------------------- */

weir_status compile_plan(compilation *c, scheduled_graph *out_scheduled, tables **out_tables)
{
    TRY(schedule_graph(c->arena, c->g, model_data_bytes(c->source), c->target, c->options,
                       out_scheduled));
    *out_tables = tables_new(c->arena);
    return plan(*out_tables, c->g, &c->premises, out_scheduled->tasks.items,
                out_scheduled->tasks.count);
}

static void report_kernels(void *context, size_t done, size_t total)
{
    const compilation *c = context;
    options_report(c->options, "compiling kernels", done, total);
}

static weir_status compile_variant(compilation *c, compiled_variant *out_variant)
{
    nvrtc compiler;
    if (c->target.cuda)
        TRY(nvrtc_open(&compiler)); /* first, so that its absence is told at once */
    TRY(compile_passes(c));
    scheduled_graph s;
    *out_variant = (compiled_variant){.target = c->target};
    TRY(compile_plan(c, &s, &out_variant->tables));

    code_options how = {options_thread_count(c->options), report_kernels, c};
    if (c->target.cuda)
        return generate_modules(out_variant->tables, &compiler, c->target.cuda, s.kernels.items,
                                s.kernels.count, &how);
    for (size_t i = 0; i < s.kernels.count; i++)
        out_variant->extensions |= cpu_extensions_used(c->target.cpu, &s.kernels.items[i]);
    return generate_machine_code(c->arena, c->target.cpu, s.kernels.items, s.kernels.count, &how,
                                 &out_variant->code);
}

typedef struct request {
    arena *arena;
    const ir_graph *source;
    const weir_options *options;
    mapping *out_bytes;
} request;

static weir_status compile_variants(void *context)
{
    const request *r = context;
    target_list targets;
    TRY(options_targets(r->options, &targets));
    size_t count = target_list_variant_count(&targets);
    compiled_variant variants[MAX_TARGETS + 1];
    bool has_large_weights = false;
    for (size_t i = 0; i < count; i++) {
        compilation c = {.arena = r->arena,
                         .source = r->source,
                         .options = r->options,
                         .target = target_list_variant(&targets, i)};
        TRY(compile_variant(&c, &variants[i]));
        has_large_weights |= variants[i].tables->constant_bytes >= LARGE_WEIGHTS;
    }
    if (has_large_weights)
        image_release_memory(); /* so that the weights take LLVM's place, rather than add to it */
    return write_executable(r->arena, r->source, variants, count, r->options, r->out_bytes);
}

weir_status compile_check_graph(const ir_graph *graph)
{
    if (!graph)
        return missing_argument("graph");
    if (ir_failed(graph))
        return status_copy(graph->error);
    if (graph->region)
        return status_new(WEIR_INVALID_ARGUMENT,
                          "the graph has a branch or loop that is still open");
    if (!graph->outputs.count)
        return status_new(WEIR_INVALID_ARGUMENT, "the graph has no outputs");
    return NULL;
}

weir_status compile_to_bytes(const weir_graph *graph, const weir_options *options,
                             mapping *out_bytes)
{
    *out_bytes = (mapping){0};
    TRY(compile_check_graph(graph));
    request r = {arena_new_root(), graph, options_or_defaults(options), out_bytes};
    weir_status status = r.arena ? arena_guard(compile_variants, &r) : status_out_of_memory();
    arena_free(r.arena);
    return status;
}

weir_status weir_compile_to_file(const weir_graph *graph, const weir_options *options,
                                 const char *path)
{
    if (!path)
        return missing_argument("path");
    TRY(embed_check_destination(path));
    mapping bytes;
    TRY(compile_to_bytes(graph, options, &bytes));
    const char *name = options && options->name[0] ? options->name : NULL;
    weir_status status = embed_save(bytes.bytes, bytes.size, path, name);
    mapping_close(&bytes);
    return status;
}
