/* Makes a case's inputs, runs it, and compares its outputs and the kinds of its kernels. */
#include "tests/codegen/kernel_check.h"

#include "codegen/options.h"
#include "ir/eval.h"
#include "ir/eval/scalar.h"
#include "runtime/trace/profile.h"
#include "tests/codegen/host_targets.h"
#include "tests/codegen/tile_ranges.h"
#include "tests/ir/gradient_cases.h"
#include "tests/ir/parse_graph.h"

#include <math.h>

enum { MAX_TENSORS = 8, MAX_TEXT = 4096 };

typedef struct {
    const kernel_case *wanted;
    bool allows_tf32;
    double tolerance;
    const cpu_target *cpu; /* NULL for a GPU */
    ir_graph *g;
    weir_tensor *inputs[MAX_TENSORS], *expected[MAX_TENSORS];
} trial;

ir_graph *parse_for_type(const char *text, const char *type)
{
    char filled[MAX_TEXT], *end = filled;
    for (const char *mark; (mark = strstr(text, "$T")); text = mark + 2)
        end = stpcpy(mempcpy(end, text, (size_t)(mark - text)), type);
    stpcpy(end, text);
    return test_parse_graph("%s", filled);
}

static int64_t size_of(const trial *t, const expr *dim)
{
    if (expr_is_constant(dim))
        return dim->value;
    char list[MAX_TEXT], name[32];
    snprintf(list, sizeof list, " %s", t->wanted->sizes);
    snprintf(name, sizeof name, " %s=", dim->name);
    const char *found = strstr(list, name);
    assert_non_null(found);
    return strtoll(found + strlen(name), NULL, 10);
}

static weir_tensor *make_input(const trial *t, const ir_node *input, uint64_t *seed)
{
    int64_t dims[WEIR_MAX_RANK], limit = input->dtype == WEIR_I64 ? 1000000 : 3;
    for (int axis = 0; axis < input->rank; axis++)
        dims[axis] = size_of(t, input->dims[axis]);
    weir_tensor *tensor;
    ASSERT_OK(weir_tensor_create(input->dtype, input->rank, dims, &tensor));
    for (size_t at = 0; at < weir_tensor_byte_count(tensor); at += dtype_size(input->dtype)) {
        scalar number = {.integer = random_between(seed, -limit, limit)};
        scalar_store(input->dtype, (char *)weir_tensor_data(tensor) + at,
                     scalar_cast(WEIR_I64, input->dtype, number));
    }
    return tensor;
}

static weir_status compare(const weir_tensor *got, const weir_tensor *expected, double tolerance)
{
    weir_dtype dtype = weir_tensor_dtype(expected);
    size_t size = dtype_size(dtype), end = weir_tensor_byte_count(expected);
    const char *a = weir_tensor_data(got), *b = weir_tensor_data(expected);
    if (weir_tensor_byte_count(got) != end)
        return status_new(WEIR_INTERNAL, "an output has the wrong size");
    double largest = 0;
    for (size_t at = 0; at < end; at += size)
        if (isfinite(dtype_load_double(dtype, b + at)))
            largest = fmax(largest, fabs(dtype_load_double(dtype, b + at)));
    for (size_t at = 0; at < end; at += size) {
        double x = dtype_load_double(dtype, a + at), y = dtype_load_double(dtype, b + at);
        if (x != y && !(isnan(x) && isnan(y)) && !(fabs(x - y) <= tolerance * largest))
            return status_new(WEIR_INTERNAL, "element %zu is %.9g, not %.9g", at / size, x, y);
    }
    return NULL;
}

static weir_status compare_kinds(const trial *t, weir_program *program)
{
    weir_profile *profile;
    ASSERT_OK(weir_profile_create(program, &profile));
    ASSERT_OK(weir_profile_call(NULL, profile, t->inputs, t->g->inputs.count));
    const weir_profile_row *rows = profile->rows;
    char kinds[MAX_TEXT] = " ", *end = kinds;
    const char *ignored =
        strstr(t->wanted->kernels, "map") ? "upload download" : "upload download map transpose";
    for (size_t i = 0; i < profile->row_count; i++)
        if (rows[i].calls && rows[i].bytes && !strstr(ignored, rows[i].kernel))
            end = stpcpy(stpcpy(end, " "), rows[i].kernel);
    weir_profile_free(profile);
    if (strcmp(kinds + 1, t->wanted->kernels) == 0)
        return NULL;
    return status_new(WEIR_INTERNAL, "it ran \"%s\", not \"%s\"", kinds + 1, t->wanted->kernels);
}

static weir_program *compile(const trial *t, bool is_fixed)
{
    weir_options *options;
    ASSERT_OK(weir_options_create(&options));
    ASSERT_OK(weir_options_set_device(options, t->cpu ? "cpu" : "cuda"));
    if (t->cpu)
        options->targets = (target_list){.items = {*t->cpu}, .count = 1};
    ASSERT_OK(weir_options_set_precision(options, t->allows_tf32 ? "tf32" : "f32"));
    for (size_t i = 0; is_fixed && i < t->g->inputs.count; i++) {
        const ir_node *input = t->g->inputs.items[i];
        for (const expr *const *dim = input->dims; dim < input->dims + input->rank; dim++)
            if (!expr_is_constant(*dim))
                ASSERT_OK(weir_options_set_dim(options, (*dim)->name, size_of(t, *dim)));
    }
    weir_program *program;
    ASSERT_OK(weir_compile(t->g, options, &program));
    weir_options_free(options);
    return program;
}

static weir_status run(const trial *t, bool is_fixed)
{
    weir_program *program = compile(t, is_fixed);
    weir_tensor *outputs[MAX_TENSORS] = {0};
    weir_status status =
        weir_call(NULL, program, t->inputs, t->g->inputs.count, outputs, t->g->outputs.count);
    if (!status && t->cpu)
        status = check_tile_ranges(program, t->inputs, outputs);
    for (size_t i = 0; i < t->g->outputs.count; i++) {
        status = status ? status : compare(outputs[i], t->expected[i], t->tolerance);
        weir_tensor_release(outputs[i]);
    }
    if (!status && t->wanted->kernels)
        status = compare_kinds(t, program);
    weir_program_release(program);
    return status;
}

static int check_case(const char *device, const kernel_case *wanted, const char *type,
                      double tolerance)
{
    trial t = {wanted, strcmp(type, "tf32") == 0, .tolerance = tolerance};
    t.g = parse_for_type(wanted->text, t.allows_tf32 ? "f32" : type);
    uint64_t seed = 1;
    for (size_t i = 0; i < t.g->inputs.count; i++)
        t.inputs[i] = make_input(&t, t.g->inputs.items[i], &seed);
    ASSERT_OK(ir_evaluate(t.g, t.inputs, t.g->inputs.count, t.expected));

    cpu_target targets[MAX_HOST_TARGETS];
    bool is_cpu = strcmp(device, "cpu") == 0;
    int failures = 0;
    for (size_t i = 0, count = is_cpu ? host_targets(targets) : 1; i < count; i++) {
        t.cpu = is_cpu ? &targets[i] : NULL;
        for (int is_fixed = !wanted->sizes[0]; is_fixed < 2; is_fixed++) {
            weir_status status = run(&t, is_fixed);
            if (status)
                print_error("%s, in %s on %s with %s sizes: %s\n", wanted->why, type,
                            is_cpu ? t.cpu->name : device, is_fixed ? "fixed" : "symbolic",
                            weir_status_message(status));
            failures += status != NULL;
            weir_status_free(status);
        }
    }
    for (size_t i = 0; i < MAX_TENSORS; i++) {
        weir_tensor_release(t.inputs[i]);
        weir_tensor_release(t.expected[i]);
    }
    weir_graph_free(t.g);
    return failures;
}

int check_kernels(const char *device, const kernel_case *cases, size_t count, const char *type,
                  double tolerance)
{
    int failures = 0;
    for (size_t i = 0; i < count; i++)
        failures += check_case(device, &cases[i], type, tolerance);
    return failures;
}

int check_gradients(const char *device, size_t stride)
{
    cpu_target targets[MAX_HOST_TARGETS];
    size_t target_count = host_targets(targets);
    int failures = 0;
    for (size_t i = 0; i < gradient_case_count; i += stride) {
        const gradient_case *c = &gradient_cases[i];
        gradient_trial made = gradient_trial_new(c, 1);
        trial t = {&(kernel_case){.sizes = c->sizes}, .tolerance = 1e-9, .g = made.g,
                   .cpu = strcmp(device, "cpu") == 0 ? &targets[i % target_count] : NULL};
        memcpy((void *)t.inputs, (void *)made.inputs, sizeof made.inputs);
        ASSERT_OK(ir_evaluate(t.g, t.inputs, made.input_count, t.expected));
        weir_status status = run(&t, false);
        if (status)
            print_error("%s, on %s: %s\n", c->why, device, weir_status_message(status));
        failures += status != NULL;
        weir_status_free(status);
        gradient_trial_release(&made, t.expected);
        gradient_trial_free(&made);
    }
    return failures;
}
