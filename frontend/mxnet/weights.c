/* Finds a symbol's `.params` file, and tells the variables that it holds from the inputs. */
#include "frontend/file_kind.h"
#include "frontend/mxnet/node.h"
#include "runtime/base/text.h"
#include "runtime/files/params.h"
#include "runtime/releases.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

typedef struct weights {
    const char *path; /* NULL if there is no file */
    array_list arrays;
    map by_name;
} weights;

/* "model" for "model-symbol.json" or "model.json". */
static const char *prefix_of(arena *a, const char *path)
{
    static const char *const endings[] = {"-symbol.json", "_symbol.json", ".json"};
    size_t length = strlen(path);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (ends_with(path, endings[i]))
            return arena_printf(a, "%.*s", (int)(length - strlen(endings[i])), path);
    return path;
}

/* 0 for ".params", one more than the epoch for "-0012.params", and otherwise -1. */
static int64_t recency(const char *ending)
{
    size_t digits = ending[0] == '-' ? strspn(ending + 1, "0123456789") : 0;
    if (digits > 18 || strcmp(digits ? ending + 1 + digits : ending, ".params") != 0)
        return -1;
    int64_t epoch = 0;
    for (size_t i = 1; i <= digits; i++)
        epoch = epoch * 10 + (ending[i] - '0');
    return digits ? epoch + 1 : 0;
}

static const struct dirent *next_entry(DIR *folder)
{
    errno = 0;
    return readdir(folder); // NOLINT(concurrency-mt-unsafe): no other thread has this stream.
}

/* The checkpoint of the latest epoch; NULL if there is none. */
static weir_status find_params(arena *a, const char *prefix, const char **out_path)
{
    const char *slash = strrchr(prefix, '/'), *stem = slash ? slash + 1 : prefix;
    DIR *folder = opendir(arena_printf(a, "%.*s.", (int)(stem - prefix), prefix));
    if (!folder && errno == EACCES) /* a symbol may do without, or else says what is missing */
        return NULL;
    if (folder)
        arena_defer(a, close_folder, folder);
    const char *best = NULL;
    for (const struct dirent *entry; folder && (entry = next_entry(folder));) {
        if (strncmp(entry->d_name, stem, strlen(stem)) != 0)
            continue;
        const char *ending = entry->d_name + strlen(stem);
        int64_t lead = recency(ending) - (best ? recency(best) : -1);
        if (lead > 0 || (lead == 0 && best && strcmp(ending, best) < 0))
            best = arena_printf(a, "%s", ending);
    }
    if (errno)
        return status_from_errno(errno, "cannot look for %s*.params", prefix);
    *out_path = best ? arena_printf(a, "%s%s", prefix, best) : NULL;
    return NULL;
}

static weir_status read_weights(const mx_model *model, weights *w)
{
    const mapping *file;
    TRY(file_map_into(model->job->graph, w->path, &file));
    const char *kind = file_foreign_kind(file->bytes, file->size);
    weir_status status =
        kind && !params_has_magic(file->bytes, file->size)
            ? status_new(WEIR_BAD_FILE, "not MXNet's parameters: the file is %s", kind)
            : params_read(model->arena, file->bytes, file->size, &w->arrays);
    TRY(status_context(status, "in %s", w->path));
    for (size_t i = 0; i < w->arrays.count && w->arrays.items[i].name; i++) {
        const char *name = params_variable_name(w->arrays.items[i].name);
        map_put(model->arena, &w->by_name, name, strlen(name), &w->arrays.items[i]);
    }
    return NULL;
}

static void expand(ir_graph *g, named_array *array)
{
    void *dense = arena_alloc(g->shared, array->byte_count, 1);
    array_copy_dense(array, dense);
    array->data = dense;
    array->sparse = NULL;
}

/* Gluon marks every parameter, and Module tells them by their names. */
static bool is_weight(const mx_record *variable)
{
    static const char *const endings[] = {"_weight", "_bias", "_gamma", "_beta"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (ends_with(variable->name, endings[i]))
            return true;
    return variable->is_weight || (mx_record_attribute(variable, "__lr_mult__") &&
                                   mx_record_attribute(variable, "__wd_mult__") &&
                                   mx_record_attribute(variable, "__shape__"));
}

static void report_missing(const mx_model *model, const weights *w, const char *names, size_t count,
                           bool found_any)
{
    const import_job *job = model->job;
    arena *a = model->arena;
    const char *cause = "a symbol in memory has no .params file beside it";
    if (w->path && !found_any && w->by_name.count)
        cause = arena_printf(a,
                             "the arrays of %s have other names, such as \"%s\" (Gluon's `export` "
                             "writes the right ones, and `save_parameters` does not)",
                             w->path, w->arrays.items[0].name);
    else if (w->path)
        cause =
            arena_printf(a, w->by_name.count ? "%s lacks them" : "%s has no named arrays", w->path);
    else if (job->path)
        cause = arena_printf(a, "there is no %s-0000.params, nor one of a later epoch",
                             prefix_of(a, job->path));
    ir_fail(job->graph, WEIR_BAD_FILE, "%zu weight%s missing: %s\n  %s; --params names the file",
            count, count == 1 ? " is" : "s are", names, cause);
}

/* Lists every array, so that those which the symbol does without are written back too. */
static void list_for_training(const mx_model *model, const weights *w)
{
    ir_graph *g = model->job->graph;
    import_training *training = model->job->training;
    training->format = STORED_IN_PARAMS;
    for (size_t i = 0; i < w->arrays.count && w->arrays.items[i].name; i++) {
        named_array *a = &w->arrays.items[i];
        if (a->sparse)
            expand(g, a);
        training_store(training, g, a,
                       (stored_tensor){params_variable_name(a->name), a->name, a->dtype, a->rank,
                                       a->dims, a->data, a->byte_count, .uses = USED_AS_SETTING});
    }
    for (size_t i = 0; i < model->records.count; i++) {
        const mx_record *record = &model->records.items[i];
        stored_tensor *s = map_get_pointer(&training->by_source, record->array);
        const char *rate = mx_record_attribute(record, "__lr_mult__");
        if (s && !(rate && rate[strspn(rate, "0.")] == '\0'))
            s->uses = record->is_weight ? USED_BY_LAYER : 0;
    }
    for (size_t i = 0; i < model->records.count; i++) {
        const mx_record *norm = &model->records.items[i];
        bool has_statistics = norm->op && norm->op->flags & MX_HAS_STATISTICS;
        for (size_t k = 3; has_statistics && k < norm->inputs.count; k++) {
            const named_array *a = model->records.items[norm->inputs.items[k].node].array;
            stored_tensor *s = map_get_pointer(&training->by_source, a);
            if (s)
                s->uses = USED_AS_STATISTIC;
        }
    }
    training_begin(training, g);
}

void mx_bind_variables(mx_model *model)
{
    enum { MOST_NAMES = 6 };
    const import_job *job = model->job;
    ir_graph *g = job->graph;
    weights w = {.path = job->options->params};
    if (!w.path && job->path)
        g->error = find_params(model->arena, prefix_of(model->arena, job->path), &w.path);
    if (w.path)
        g->error = read_weights(model, &w);

    buffer names = {.arena = model->arena};
    size_t missing = 0, found = 0;
    for (size_t i = 0; i < model->records.count && !ir_failed(g); i++) {
        mx_record *record = &model->records.items[i];
        if (record->op_name || !record->outputs_used)
            continue;
        named_array *array = map_get(&w.by_name, record->name, strlen(record->name));
        if (import_setting_of(job, record->name)->rank >= 0 || (!array && !is_weight(record))) {
            weir_dtype dtype = array ? array->dtype : 0;
            VEC_PUSH(model->arena, &model->inputs, (mx_input){record, dtype, .rank = -1});
        } else if (array) {
            if (array->sparse)
                expand(g, array);
            record->array = array;
            found++;
        } else if (++missing <= MOST_NAMES) {
            buffer_printf(&names, "%s\"%s\"", missing > 1 ? ", " : "", record->name);
        }
    }
    if (missing > MOST_NAMES)
        buffer_printf(&names, " and %zu more", missing - MOST_NAMES);
    if (missing)
        report_missing(model, &w, buffer_text(&names), missing, found);
    if (job->training && !ir_failed(g))
        list_for_training(model, &w);
}
