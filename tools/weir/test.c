/* `weir test`: checks models against the data sets beside them. */
#include "tools/weir/commands.h"
#include "tools/weir/compare.h"
#include "tools/weir/console.h"
#include "tools/weir/data_set.h"
#include "tools/weir/inputs.h"
#include "tools/weir/paths.h"
#include "tools/weir/text.h"

typedef struct tester {
    const arguments *args;
    weir_pool *pool;
    size_t passed, failed;
} tester;

/* The verdict on one model, printed as its failures are found. */
typedef struct verdict {
    const char *name;
    bool has_failed;
    size_t data_set_count;
    double worst_error;
} verdict;

/* Consumes `status`, and returns whether it was a success. */
static bool note(arena *a, verdict *v, const char *lead, weir_status status)
{
    if (!status)
        return true;
    progress_clear();
    if (!v->has_failed)
        printf("FAIL %s\n", quote_bare(a, v->name));
    v->has_failed = true;
    print_status(a, stdout, arena_printf(a, "  %s", lead), "  ", status);
    weir_status_free(status);
    return false;
}

static weir_status run_data_set(arena *a, model *m, const char *folder, value_list *out_got,
                                value_list *out_expected)
{
    array_list given = {0}, outputs;
    TRY(data_set_inputs(a, m, folder, &given));
    TRY(inputs_match(a, m, &given));
    TRY(model_run(a, m, &given, &outputs));
    if (!outputs.count)
        return status_new(WEIR_INVALID_ARGUMENT, "%s has no output to check", m->path);
    port_list ports = ports_of_program(a, m->program, weir_program_output);
    TRY(values_unpack(a, &ports, &outputs, out_got));
    return data_set_outputs(a, &ports, folder, out_expected);
}

static void check_data_set(arena *a, model *m, const char *folder, verdict *v)
{
    const char *name = quote_bare(a, path_name(folder));
    value_list got = {0}, expected = {0};
    if (!note(a, v, arena_printf(a, "%s: ", name), run_data_set(a, m, folder, &got, &expected)))
        return;
    for (size_t i = 0; i < got.count && i < expected.count; i++)
        note(a, v, arena_printf(a, "%s, output %s: ", name, quote_name(a, got.items[i].name)),
             compare_values(a, m->args, &got.items[i], &expected.items[i], &v->worst_error));
}

/* `path` is a model's folder, or a model in such a folder. */
static weir_status check_model(arena *a, const tester *t, const char *path, verdict *v)
{
    model *m;
    TRY(model_open(a, t->args, model_file(a, path), t->pool, &m));
    const char *folder = path_folder(a, m->path);
    text_list data_sets;
    TRY(list_data_sets(a, folder, &data_sets));
    if (!data_sets.count)
        return status_new(WEIR_INVALID_ARGUMENT, "%s has no test_data_set_N folder", folder);

    v->data_set_count = data_sets.count;
    for (size_t i = 0; i < data_sets.count; i++) {
        progress_show(NULL, "checking data set", i + 1, data_sets.count);
        arena *checking = arena_new(a);
        check_data_set(checking, m, data_sets.items[i], v);
        arena_free(checking);
    }
    return NULL;
}

static weir_status conclude(arena *a, tester *t, verdict *v, weir_status status)
{
    note(a, v, "", status);
    progress_clear();
    if (!v->has_failed)
        printf("ok   %s (%s, error %.2g)\n", quote_bare(a, v->name),
               counted(a, v->data_set_count, "data set"), v->worst_error);
    ++*(v->has_failed ? &t->failed : &t->passed);
    return flush_stdout();
}

/* A folder that has lost its model, or cannot be read, counts too, so that it is seen to fail. */
static bool is_model_folder(arena *a, const char *folder)
{
    text_list data_sets;
    weir_status status = list_data_sets(a, folder, &data_sets);
    bool counts = status || data_sets.count || path_exists(model_file(a, folder));
    weir_status_free(status);
    return counts;
}

static weir_status find_models(arena *a, const char *path, text_list *models)
{
    if (!path_is_folder(path) || is_model_folder(a, path)) {
        VEC_PUSH(a, models, path);
        return NULL;
    }
    text_list names;
    TRY(list_folder(a, path, &names));
    for (size_t i = 0; i < names.count; i++) {
        const char *folder = path_join(a, path, names.items[i]);
        if (path_is_folder(folder) && is_model_folder(a, folder))
            VEC_PUSH(a, models, folder);
    }
    if (!models->count)
        return status_new(WEIR_INVALID_ARGUMENT, "no model.onnx is in %s or its folders", path);
    return NULL;
}

weir_status command_test(arena *a, const arguments *args, bool *out_passed)
{
    tester t = {.args = args};
    TRY(open_pool(a, args, &t.pool));
    for (size_t i = 0; i < args->paths.count; i++) {
        text_list models = {0};
        weir_status status = find_models(a, args->paths.items[i], &models);
        if (status)
            TRY(conclude(a, &t, &(verdict){.name = args->paths.items[i]}, status));
        for (size_t j = 0; j < models.count; j++) {
            arena *testing = arena_new(a);
            verdict v = {.name = models.items[j]};
            TRY(conclude(testing, &t, &v, check_model(testing, &t, models.items[j], &v)));
            arena_free(testing);
        }
    }
    printf("%zu passed, %zu failed\n", t.passed, t.failed);
    *out_passed = !t.failed;
    return NULL;
}
