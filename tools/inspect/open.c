/* Makes an inspection: takes a model as far as its plan, or as far as it will go. */
#include "codegen/compile.h"
#include "frontend/job.h"
#include "ir/rewrite.h"
#include "runtime/base/quote.h"
#include "runtime/program.h"
#include "tools/inspect/inspection.h"
#include "tools/model/releases.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

enum { USUAL_BATCH = 1, USUAL_SIZE = 64 }; /* as `weir bench` first tries */

typedef struct request {
    arena *arena;
    weir_inspection *in;
    import_job job;
    const ir_graph *graph; /* in place of a job */
    const weir_options *options;
    const weir_dim *sizes;
    size_t size_count;
} request;

static void free_recorded_graph(void *record)
{
    weir_graph_free(((import_record *)record)->graph);
}

static void free_interface_at(void *interface)
{
    weir_interface_free(*(weir_interface **)interface);
}

/* ---- Sizes -------------------------------------------------------------------------------- */

static void set_size(weir_inspection *in, const char *name, int64_t size)
{
    map_put(in->arena, &in->sizes_by_name, name, strlen(name),
            ARENA_COPY(in->arena, int64_t, &size, 1));
}

int64_t assume_size(weir_inspection *in, const char *name, int axis)
{
    if (!find_named(&in->sizes_by_name, name))
        set_size(in, name, axis ? USUAL_SIZE : USUAL_BATCH);
    int64_t size = *(const int64_t *)find_named(&in->sizes_by_name, name);
    if (!find_named(&in->known_sizes, name)) {
        map_put(in->arena, &in->known_sizes, name, strlen(name), name);
        VEC_PUSH(in->arena, &in->sizes, (weir_dim){size, name});
    }
    return size;
}

static weir_status take_sizes(const request *r)
{
    for (size_t i = 0; i < r->size_count; i++) {
        weir_dim size = r->sizes[i];
        if (!size.name)
            return status_new(WEIR_INVALID_ARGUMENT, "entry %zu of `sizes` has no name", i);
        if (size.size < 0 || size.size > FORMAT_MAX_SIZE)
            return status_new(WEIR_INVALID_ARGUMENT,
                              "the size \"%s\" must be from 0 to 2^48, not %" PRId64, size.name,
                              size.size);
        set_size(r->in, size.name, size.size);
    }
    return NULL;
}

static weir_status check_sizes_were_used(const request *r)
{
    const weir_inspection *in = r->in;
    for (size_t i = 0; i < r->size_count && !in->record.blockers.count; i++) {
        if (find_named(&in->known_sizes, r->sizes[i].name))
            continue;
        buffer names = {.arena = in->arena};
        for (size_t k = 0; k < in->sizes.count; k++)
            buffer_printf(&names, "%s\"%s\"", k ? ", " : "", in->sizes.items[k].name);
        return status_new(WEIR_INVALID_ARGUMENT, "no input has an open size named \"%s\": %s%s",
                          r->sizes[i].name, names.size ? "the names are " : "every size is fixed",
                          buffer_text(&names));
    }
    return NULL;
}

static void settle_sizes(weir_inspection *in)
{
    map fixed = {0};
    for (const fixed_dim *dim = in->compilation.options->dims; dim; dim = dim->next) {
        set_size(in, dim->name, dim->size);
        map_put(in->arena, &in->known_sizes, dim->name, strlen(dim->name), dim);
        map_put(in->arena, &fixed, dim->name, strlen(dim->name), dim);
    }
    const ir_graph *g = in->imported;
    in->exprs = expr_pool_new(in->arena, g->exprs);
    for (size_t i = 0; i < g->inputs.count; i++) {
        for (int axis = 0; axis < g->inputs.items[i]->rank; axis++) {
            const expr *dim = g->inputs.items[i]->dims[axis];
            const fixed_dim *fix = dim->name ? find_named(&fixed, dim->name) : NULL;
            if (fix)
                map_put_pointer(in->arena, &in->fixed_sizes, dim,
                                expr_constant(in->exprs, fix->size));
            else if (dim->name)
                assume_size(in, dim->name, axis);
        }
    }
}

/* ---- Importing ---------------------------------------------------------------------------- */

static const char *declared_type(arena *a, const weir_declared *port)
{
    buffer text = {.arena = a};
    buffer_printf(&text, "%s[%s", port->dtype ? weir_dtype_name(port->dtype) : "?",
                  port->rank < 0 ? "..." : "");
    for (int axis = 0; axis < port->rank; axis++) {
        weir_dim dim = port->dims[axis];
        buffer_printf(&text, "%s", axis ? ", " : "");
        if (dim.size >= 0)
            buffer_printf(&text, "%" PRId64, dim.size);
        else
            buffer_printf(&text, "%s", dim.name ? dim.name : "?");
    }
    buffer_printf(&text, "]");
    return text.bytes;
}

static weir_inspected_pairs declared_ports(arena *a, const import_ports *ports)
{
    VEC(weir_inspected_pair) list = {0};
    for (size_t i = 0; i < ports->count; i++)
        if (!(ports->items[i]->flags & WEIR_HAS_DEFAULT))
            VEC_PUSH(
                a, &list,
                (weir_inspected_pair){ports->items[i]->name, declared_type(a, ports->items[i])});
    return (weir_inspected_pairs){list.items, list.count};
}

/* The plan has a better signature, if there comes to be one. */
static void describe_interface(weir_inspection *in, const weir_interface *interface)
{
    weir_inspected_pair *metadata =
        ARENA_ARRAY(in->arena, weir_inspected_pair, interface->metadata.count);
    for (size_t i = 0; i < interface->metadata.count; i++)
        metadata[i].name = weir_interface_metadata(interface, i, &metadata[i].value);
    in->model.metadata = (weir_inspected_pairs){metadata, interface->metadata.count};
    in->model.inputs = declared_ports(in->arena, &interface->inputs);
    in->model.outputs = declared_ports(in->arena, &interface->outputs);
}

/* The import's own error has one cause, and then advice on all the inputs that must be fixed. */
static void note_failure(weir_inspection *in, weir_status failure)
{
    import_record *record = &in->record;
    const char *message = weir_status_message(failure);
    const char *cause = weir_status_message(record->graph->error);
    const char *advice = message + strlen(cause);
    const char *end = message + strlen(message);
    if (in->model.path)
        end -= strlen("\n  in ") + strlen(quote_bare(in->arena, in->model.path));
    if (!record->blockers.count)
        record_block(record, NULL, cause, true);
    for (size_t i = 0; i < record->blockers.count; i++) {
        record_blocker *blocker = &record->blockers.items[i];
        if (blocker->needs_input || record->blockers.count == 1)
            blocker->message =
                arena_printf(in->arena, "%s%.*s", blocker->message, (int)(end - advice), advice);
    }
}

static bool is_the_graphs_error(const import_record *record, weir_status failure)
{
    if (!record->format || !ir_failed(record->graph) ||
        weir_status_code(failure) == WEIR_OUT_OF_MEMORY)
        return false;
    const char *cause = weir_status_message(record->graph->error);
    return strncmp(weir_status_message(failure), cause, strlen(cause)) == 0;
}

static weir_status import_source(request *r)
{
    weir_inspection *in = r->in;
    weir_interface **interface = ARENA_NEW(in->arena, weir_interface *);
    r->job.record = &in->record;
    arena_defer(in->arena, free_recorded_graph, &in->record);
    arena_defer(in->arena, free_interface_at, (void *)interface);
    weir_status failure = import_model(r->job, NULL, interface);
    arena_defer(in->arena, free_status, failure);
    if (failure && !is_the_graphs_error(&in->record, failure))
        return status_copy(failure);
    if (*interface)
        describe_interface(in, *interface);
    if (failure)
        note_failure(in, failure);
    else
        in->imported = in->record.graph;
    return NULL;
}

/* ---- Planning ----------------------------------------------------------------------------- */

#define VIEW_TABLE(member, table)                    \
    (e->member = (const void *)t->rows[table].bytes, \
     e->rows[table] = t->rows[table].size / sizeof *e->member)

static void view_tables(const tables *t, executable *e)
{
    VIEW_TABLE(strings, FORMAT_STRINGS);
    VIEW_TABLE(indices, FORMAT_INDICES);
    VIEW_TABLE(registers, FORMAT_REGISTERS);
    VIEW_TABLE(instructions, FORMAT_INSTRUCTIONS);
    VIEW_TABLE(checks, FORMAT_CHECKS);
    VIEW_TABLE(dims, FORMAT_DIMS);
    VIEW_TABLE(inputs, FORMAT_INPUTS);
    VIEW_TABLE(outputs, FORMAT_OUTPUTS);
    VIEW_TABLE(buffers, FORMAT_BUFFERS);
    VIEW_TABLE(plans, FORMAT_PLANS);
    VIEW_TABLE(steps, FORMAT_STEPS);
    VIEW_TABLE(launches, FORMAT_LAUNCHES);
    VIEW_TABLE(binds, FORMAT_BINDS);
    VIEW_TABLE(branches, FORMAT_BRANCHES);
    VIEW_TABLE(loops, FORMAT_LOOPS);
    VIEW_TABLE(moves, FORMAT_MOVES);
    VIEW_TABLE(kernels, FORMAT_KERNELS);
    VIEW_TABLE(calls, FORMAT_CALLS);
    VIEW_TABLE(operands, FORMAT_OPERANDS);
}

static const char *target_text(arena *a, any_target target)
{
    if (target.cpu)
        return target.cpu->name;
    buffer text = {.arena = a};
    for (size_t i = 0; i < target.cuda->count; i++)
        buffer_printf(&text, "%ssm_%" PRIu32, i ? "," : "", target.cuda->architectures[i]);
    return buffer_text(&text);
}

static weir_status describe_plan(weir_inspection *in, tables *t)
{
    const kernel_list *kernels = &in->scheduled.kernels;
    for (size_t i = 0; i < kernels->count; i++)
        TABLES_ADD(t, FORMAT_KERNELS, format_kernel,
                   .name = tables_string(t, kernels->items[i].name));
    view_tables(t, &in->e);
    in->tables = t;
    any_target target = in->compilation.target;
    in->model.target = target_text(in->arena, target);
    TRY(read_plan(in));
    VEC_PUSH(in->arena, &in->stages, "kernel");
    VEC_PUSH(in->arena, &in->stages, target.cpu ? "llvm" : "cuda");
    VEC_PUSH(in->arena, &in->stages, target.cpu ? "assembly" : "ptx");
    return NULL;
}

static weir_status plan_source(weir_inspection *in)
{
    compilation *c = &in->compilation;
    TRY(options_targets(c->options, &in->targets));
    c->target = target_list_variant(&in->targets, 0);
    c->source = in->imported;
    note_stage(in, "imported", c->source);
    in->watcher = (pass_watcher){note_stage, in};
    c->watcher = &in->watcher;

    tables *t = NULL;
    weir_status failure = compile_passes(c);
    if (!failure)
        failure = compile_plan(c, &in->scheduled, &t);
    if (!failure)
        return describe_plan(in, t);
    if (!c->g) /* the options name a size that no input has */
        return failure;
    if (weir_status_code(failure) == WEIR_OUT_OF_MEMORY)
        return failure;
    arena_defer(in->arena, free_status, failure);
    record_block(&in->record, NULL, weir_status_message(failure), false);
    return NULL;
}

static weir_status inspect_source(request *r)
{
    weir_inspection *in = r->in;
    if (r->graph) {
        TRY(compile_check_graph(r->graph));
        in->imported = ir_clone(in->arena, r->graph, NULL); /* whose origins may be changed */
        TRY(weir_graph_status(in->imported));
    } else {
        TRY(import_source(r));
    }
    if (in->imported)
        settle_sizes(in);
    if (in->record.format)
        graph_from_record(in, &in->record, &in->source);
    else
        source_from_primitives(in);
    in->histories = ARENA_ARRAY(in->arena, node_history, in->source.public.node_count);
    if (in->imported) {
        count_source_work(in);
        TRY(plan_source(in));
    }
    link_nodes(in);
    if (in->tables)
        explain_refusals(in);
    return NULL;
}

/* ---- Entries ------------------------------------------------------------------------------ */

/* A pipe can be read only once, so it is left for the importer. */
static weir_status map_if_regular(request *r)
{
    struct stat info;
    if (r->job.path && stat(r->job.path, &info) != 0)
        return status_from_errno(errno, "cannot open %s", r->job.path);
    if (!r->job.path || !S_ISREG(info.st_mode))
        return NULL;
    mapping *file = ARENA_NEW(r->in->arena, mapping);
    arena_defer(r->in->arena, close_mapping, file);
    TRY(mapping_open(r->job.path, file));
    r->job.bytes = file->bytes;
    r->job.size = file->size;
    return NULL;
}

static weir_status inspect_compiled(const request *r)
{
    const weir_import_options *settings = r->job.options;
    const weir_options *options = r->in->compilation.options;
    if (options->dims || options->allows_bf16 || options->allows_tf32 ||
        (settings && (settings->settings.count || settings->params || settings->taps.count)))
        return status_new(WEIR_INVALID_ARGUMENT,
                          "the model is already compiled, so no option can change it");
    return inspect_executable(r->in, r->job.bytes, r->job.size);
}

static void list_blockers(weir_inspection *in)
{
    size_t count = in->model.blocker_count = in->record.blockers.count;
    weir_inspected_blocker *blockers = ARENA_ARRAY(in->arena, weir_inspected_blocker, count);
    for (size_t i = 0; i < count; i++)
        blockers[i] = (weir_inspected_blocker){in->record.blockers.items[i].node,
                                               in->record.blockers.items[i].message};
    in->model.blockers = LIST_ADDRESSES(in->arena, blockers, count);
}

static weir_status fill(void *context)
{
    request *r = context;
    arena *a = r->arena;
    weir_inspection *in = r->in = ARENA_NEW(a, weir_inspection);
    *in = (weir_inspection){.arena = a, .record.arena = a, .compilation.arena = a};
    in->model.source = &in->source.public;
    if (r->job.path)
        in->model.path = arena_printf(a, "%s", r->job.path);
    weir_options *options;
    TRY(options_copy(r->options, &options));
    arena_defer(a, free_options, options);
    weir_options_set_progress(options, NULL, NULL);
    in->compilation.options = options;
    VEC_PUSH(a, &in->stages, "summary");
    VEC_PUSH(a, &in->stages, "source");
    in->graph_stage_count = 1;

    TRY(take_sizes(r));
    TRY(map_if_regular(r));
    if (!r->graph && format_has_magic(r->job.bytes, r->job.size)) {
        weir_status status = inspect_compiled(r);
        TRY(r->job.path ? status_context(status, "in %s", r->job.path) : status);
    } else {
        TRY(inspect_source(r));
    }
    in->model.format = in->record.format;
    in->model.sizes = in->sizes.items;
    in->model.size_count = in->sizes.count;
    list_blockers(in);
    sum_up(in);
    return check_sizes_were_used(r);
}

/* `missing` is the name of an argument that must not be NULL, but is. */
static weir_status open_inspection(request r, const char *missing, weir_inspection **out_inspection)
{
    if (out_inspection)
        *out_inspection = NULL;
    missing = !out_inspection ? "out_inspection" : r.size_count && !r.sizes ? "sizes" : missing;
    if (missing)
        return missing_argument(missing);
    r.arena = arena_new_root();
    weir_status status = r.arena ? arena_guard(fill, &r) : status_out_of_memory();
    if (status)
        arena_free(r.arena);
    else
        *out_inspection = r.in;
    return status;
}

weir_status weir_inspect(const char *path, const weir_import_options *import_options,
                         const weir_options *options, const weir_dim *sizes, size_t size_count,
                         weir_inspection **out_inspection)
{
    request r = {.job = {.path = path, .options = import_options},
                 .options = options,
                 .sizes = sizes,
                 .size_count = size_count};
    return open_inspection(r, path ? NULL : "path", out_inspection);
}

weir_status weir_inspect_memory(const void *bytes, size_t size,
                                const weir_import_options *import_options,
                                const weir_options *options, const weir_dim *sizes,
                                size_t size_count, weir_inspection **out_inspection)
{
    request r = {.job = {.bytes = bytes, .size = size, .options = import_options},
                 .options = options,
                 .sizes = sizes,
                 .size_count = size_count};
    return open_inspection(r, size && !bytes ? "bytes" : NULL, out_inspection);
}

weir_status weir_inspect_graph(const weir_graph *graph, const weir_options *options,
                               const weir_dim *sizes, size_t size_count,
                               weir_inspection **out_inspection)
{
    request r = {.graph = graph, .options = options, .sizes = sizes, .size_count = size_count};
    return open_inspection(r, graph ? NULL : "graph", out_inspection);
}

void weir_inspection_free(weir_inspection *inspection)
{
    if (inspection)
        arena_free(inspection->arena);
}
