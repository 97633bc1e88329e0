/* Every part of the C API outlives a failure of any allocation or system call.
 *
 * `faults_survival_test [SCENARIO [SAMPLE]]` plays one scenario. WEIR_TEST_FULL fails every call.
 */
#include "tests/faults/scenario.h"
#include "tests/frontend/writer.h"
#include "tests/runtime/folder.h"
#include "tests/runtime/test.h"
#include "tests/system/host.h"

#include <dlpack/dlpack.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weir/debug.h>
#include <weir/inspect.h>
#include <weir/shared_memory.h>
#include <weir/trace.h>
#include <weir/train.h>

/* ---- Models ------------------------------------------------------------------------------- */

static const char small_text[] = "weir 1 input x: f32[n, 2] origin \"root\" output y = sqrt(x)";

/* Has a loop, a branch, a size that data decides, a built-in function and a custom operator. */
static const char control_text[] =
    "weir 1 input x: f32[n, 2]\n"
    "last, all = loop i < 3 carry a = x { b = add(a, 0.5) yield b, b }\n"
    "z = if lt(reduce(x, add, [0, 1]), 1) { yield neg(last) } else { yield last }\n"
    "firsts, groups, counts, count = call(\"weir\", \"unique\", [z, bool(true)],\n"
    "                                     [i64[n], i64[n], i64[n], i64])\n"
    "output y = call(\"test\", \"Copy\", [all]), u = slice(counts, [0], [bind(count, 0, 9)], [1])";

static const char symbol[] =
    "{\"nodes\": [{\"op\": \"null\", \"name\": \"x\", \"inputs\": [],"
    " \"attrs\": {\"__shape__\": \"(0, 2)\"}},"
    " {\"op\": \"null\", \"name\": \"w\", \"inputs\": []},"
    " {\"op\": \"FullyConnected\", \"name\": \"dense\", \"inputs\": [[0, 0, 0], [1, 0, 0]],"
    " \"attrs\": {\"num_hidden\": \"2\", \"no_bias\": \"True\"}},"
    " {\"op\": \"_mul_scalar\", \"name\": \"y\", \"inputs\": [[2, 0, 0]],"
    " \"attrs\": {\"scalar\": \"0.25\"}}], \"heads\": [[3, 0, 0]]}";

static float numbers[] = {1, 2, 3, -4};

static weir_tensor *make_input(void)
{
    weir_tensor *x;
    STEP(weir_tensor_wrap(WEIR_F32, 2, (int64_t[]){2, 2}, numbers, &x));
    return x;
}

static weir_variable *make_variable(void)
{
    weir_tensor *x = make_input();
    weir_variable *variable;
    STEP(weir_variable_create(x, &variable));
    weir_tensor_release(x);
    return variable;
}

static weir_options *make_options(const char *cache)
{
    weir_options *options;
    STEP(weir_options_create(&options));
    STEP(weir_options_set_cache(options, cache));
    STEP(weir_options_set_thread_count(options, 2));
    return options;
}

static weir_graph *parse(const char *text)
{
    weir_graph *graph;
    STEP(weir_graph_parse(text, strlen(text), &graph));
    return graph;
}

static weir_program *load(const char *path)
{
    weir_program *program;
    STEP(weir_program_load(path, &program));
    return program;
}

/* Waits for and releases the run that a call has started, unless that failed. */
static weir_status finish(weir_status start, weir_run **run)
{
    TRY(start);
    weir_status status = weir_run_wait(*run);
    weir_run_release(*run);
    return status;
}

static weir_status copy(weir_invocation *call, __attribute__((unused)) void *context)
{
    const weir_array *x = weir_get_input(call, 0);
    memcpy(weir_get_output(call, 0)->data, x->data, sizeof(float) * 6 * (size_t)x->dims[1]);
    return NULL;
}

static void write_onnx(void)
{
    message location = bytes_field(13, JOIN(text_field(1, "location"), text_field(2, "w.bin")));
    message w = JOIN(tensor_header("w", WEIR_F32, "2 2"), location, integer_field(14, 1));
    message none = {0};
    message file =
        model_of(JOIN(graph_input("x", WEIR_F32, "n 2"), bytes_field(5, w),
                      graph_floats("b", "2", numbers, 2), graph_node("Gemm", "x w b", "h", none),
                      graph_node("Softmax", "h", "y", none), graph_output("y")));
    folder_write("model.onnx", file.bytes, file.size);
    file = model_of(JOIN(graph_input("x", WEIR_F32, "n 2"), graph_node("Unheard", "x", "a", none),
                         graph_node("Concat", "x x", "b", none), graph_output("a"),
                         graph_output("b")));
    folder_write("blocked.onnx", file.bytes, file.size);
    folder_write("w.bin", numbers, sizeof numbers);
    writer_clear(NULL);
}

static void write_models(void)
{
    write_onnx();
    mkdir("tuned", 0777);
    folder_write("control.txt", control_text, strlen(control_text));
    folder_write("net-symbol.json", symbol, strlen(symbol));
    weir_variable *w = make_variable();
    weir_run *run;
    STEP(finish(weir_checkpoint_save("net-0001.params", WEIR_MXNET_PARAMS, (const char *[]){"w"},
                                     &w, 1, NULL, -1, &run),
                &run));
    STEP(weir_compile_to_file(parse(control_text), NULL, "control.weir"));
    STEP(weir_compile_to_file(parse(small_text), NULL, "small.weir"));
}

/* ---- Importing and compiling -------------------------------------------------------------- */

static void note_owned(char *text)
{
    note_text(text);
    free(text);
}

static void note_graph(weir_graph *graph)
{
    char *text;
    STEP(weir_graph_print(graph, &text));
    note_owned(text);
    weir_graph_free(graph);
}

static void import(const char *path)
{
    weir_graph *graph;
    STEP(weir_import(path, &graph));
    note_graph(graph);
}

static void import_text(void)
{
    import("control.txt");
}

static void import_mxnet(void)
{
    import("net-symbol.json");
}

static weir_status import_tapped(const weir_import_options *options, weir_graph **out_graph)
{
    weir_interface *interface;
    weir_status status = weir_import_with("model.onnx", options, out_graph, &interface);
    if (!status)
        note_text(weir_interface_output(interface, 1)->name);
    weir_interface_free(interface);
    return status;
}

static void import_onnx(void)
{
    weir_import_options *options;
    weir_graph *graph;
    STEP(weir_import_options_create(&options));
    STEP(weir_import_options_set_shape(options, "x", 2, (weir_dim[]){{-1, "rows"}, {2, NULL}}));
    STEP(weir_import_options_tap(options, "h"));
    STEP(import_tapped(options, &graph));
    note_graph(graph);
    weir_import_options_free(options);
}

/* A graph keeps its first error, so the next attempt needs a new one. */
static weir_status build_gradient(weir_graph **out_graph)
{
    TRY(weir_graph_create(out_graph));
    weir_graph *g = *out_graph;
    weir_value x = weir_input(g, "x", WEIR_F32, 2, (weir_dim[]){{-1, "n"}, {2, NULL}}), slope;
    weir_value w = weir_constant(g, WEIR_F32, 2, (int64_t[]){2, 2}, numbers);
    weir_value y = weir_softmax(g, weir_matmul(g, x, w), -1);
    weir_grad(g, weir_reduce(g, WEIR_REDUCE_MAX, y, (int[]){0, 1}, 2, false), &x, 1, &slope);
    weir_output(g, "slope", slope);
    weir_status status = weir_graph_status(g);
    if (status)
        weir_graph_free(g);
    return status;
}

static void differentiate(void)
{
    weir_graph *graph;
    STEP(build_gradient(&graph));
    note_graph(graph);
}

static void note_program(weir_program *program)
{
    size_t size;
    const void *bytes = weir_program_bytes(program, &size);
    note_bytes(bytes, size);
    weir_program_release(program);
}

static void compile(void)
{
    weir_graph *graph = parse("weir 1 input x: f32[n, 2] "
                              "output y = neg(x), z = add(x, broadcast(f32[1, 2](1, 2), [n, 2]))");
    weir_options *options = make_options(NULL);
    weir_program *program;
    STEP(weir_compile(graph, options, &program));
    note_program(program);
    weir_options_free(options);
    weir_graph_free(graph);
}

/* The first compile fills the cache, and the second reads it. */
static void compile_with_cache(void)
{
    weir_graph *graph = parse("weir 1 input x: f32[1] output x");
    weir_options *options = make_options("empty/cache");
    for (int i = 0; i < 2; i++) {
        weir_program *program;
        STEP(weir_compile(graph, options, &program));
        note_program(program);
    }
    folder_remove("empty");
    weir_options_free(options);
    weir_graph_free(graph);
}

static void compile_to_library(void)
{
    weir_graph *graph = parse("weir 1 input x: f32[1] output x");
    STEP(weir_compile_to_file(graph, NULL, "model.so"));
    note_file("model.so");
    note_file("model.h");
    weir_graph_free(graph);
}

/* ---- Running ------------------------------------------------------------------------------ */

static void note_outputs(weir_tensor **outputs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        note_tensor(outputs[i]);
        weir_tensor_release(outputs[i]);
    }
}

static void load_and_save(void)
{
    weir_program *program = load("control.weir"), *twin;
    size_t size;
    const void *bytes = weir_program_bytes(program, &size);
    STEP(weir_program_load_copy(bytes, size, &twin));
    for (int i = 0; i < 2; i++)
        STEP(weir_program_save(twin, "twin.weir"));
    note_file("twin.weir");
    weir_program_release(twin);
    weir_program_release(program);
}

static weir_status submit(weir_pool *pool, weir_program *program, weir_tensor *x)
{
    weir_run *run;
    TRY(weir_submit(pool, program, &x, 1, &run));
    weir_status status = weir_run_wait_for(run, INT64_MAX); /* which leaves it to the workers */
    if (!status)
        note_tensor(weir_run_output(run, 0));
    weir_run_release(run);
    return status;
}

static void run_on(weir_pool *pool)
{
    weir_program *program = load("control.weir");
    weir_tensor *x = make_input(), *outputs[2];
    STEP(weir_call(pool, program, &x, 1, outputs, 2));
    note_outputs(outputs, 2);
    STEP(submit(pool, program, x));
    weir_tensor_release(x);
    weir_program_release(program);
}

static void run_on_own_pool(void)
{
    weir_pool *pool;
    STEP(weir_pool_create(3, &pool));
    run_on(pool);
    weir_pool_release(pool);
}

static void run_on_shared_pool(void)
{
    run_on(NULL);
}

/* Its tensors are large enough to be mapped, and its tiles to be shared out. */
static void run_on_shared_memory(void)
{
    const int64_t dims[] = {1 << 18, 2};
    weir_program *program = load("small.weir");
    weir_tensor *x, *view, *lent, *y;
    DLManagedTensor *managed;
    STEP(weir_tensor_create_shared(WEIR_F32, 2, dims, &x));
    STEP(weir_tensor_map_shared(weir_tensor_descriptor(x), WEIR_F32, 2, dims, &view));
    STEP(weir_tensor_to_dlpack(view, &managed));
    STEP(weir_tensor_from_dlpack(managed, &lent));
    memcpy(weir_tensor_data(x), numbers, sizeof numbers);
    STEP(weir_call(NULL, program, &lent, 1, &y, 1));
    note_outputs((weir_tensor *[]){x, view, lent, y}, 4);
    weir_program_release(program);
}

static void call_model(void)
{
    weir_options *options = make_options("cache");
    weir_model *model;
    weir_feed x = {"x", make_input()};
    weir_tensor *y;
    STEP(weir_model_open("model.onnx", NULL, options, &model));
    STEP(weir_model_call(NULL, model, &x, 1, &y, 1));
    note_outputs((weir_tensor *[]){x.tensor, y}, 2);
    weir_model_free(model);
    weir_options_free(options);
}

static void note_variable(weir_variable *variable)
{
    weir_tensor *value;
    STEP(weir_variable_read(variable, -1, &value));
    note_outputs(&value, 1);
}

/* A run that fails must change no value, or the next attempt would take a second root. */
static weir_status update(weir_program *program, weir_variable *variable)
{
    weir_run *run;
    TRY(finish(weir_assign(&variable, (weir_tensor *[]){NULL}, 1, &run), &run));
    return finish(weir_enqueue(NULL, program, &variable, 1, &variable, 1, &run), &run);
}

static void update_variables(void)
{
    weir_program *program = load("small.weir");
    weir_tensor *x = make_input(), *memory;
    weir_variable *variables[2] = {make_variable()};
    weir_run *run;
    STEP(weir_tensor_copy_to(x, "cpu", &memory));
    STEP(weir_variable_create_in(memory, &variables[1]));
    for (int i = 0; i < 4; i++)
        STEP(update(program, variables[i % 2]));
    STEP(finish(weir_barrier(variables, 2, &run), &run));
    for (int i = 0; i < 2; i++) {
        note_variable(variables[i]);
        weir_variable_release(variables[i]);
    }
    note_outputs((weir_tensor *[]){x, memory}, 2);
    weir_program_release(program);
}

static void save_and_restore(void)
{
    const char *names[] = {"a", "b"}, *metadata[] = {"key", "value", NULL};
    weir_variable *saved[] = {make_variable(), make_variable()}, *restored[2];
    weir_checkpoint *checkpoint;
    weir_run *run;
    STEP(
        finish(weir_checkpoint_save("state", WEIR_SAFETENSORS, names, saved, 2, metadata, -1, &run),
               &run));
    STEP(weir_checkpoint_load("state", &checkpoint));
    note_file("state");
    for (int i = 0; i < 2; i++)
        STEP(weir_variable_create(NULL, &restored[i]));
    STEP(finish(weir_checkpoint_restore(checkpoint, names, restored, 2, 0, &run), &run));
    weir_checkpoint_free(checkpoint);
    for (int i = 0; i < 2; i++) {
        note_variable(restored[i]);
        weir_variable_release(restored[i]);
        weir_variable_release(saved[i]);
    }
}

/* ---- Refusing ----------------------------------------------------------------------------- */

/* Counts the expected error as success. Without memory its message may have fewer places. */
static weir_status refused(weir_code code, weir_status status)
{
    REQUIRE(status);
    if (weir_status_code(status) != code)
        return status;
    weir_status_free(status);
    return NULL;
}

static void refuse(void)
{
    weir_graph *graph;
    STEP(refused(WEIR_UNSUPPORTED, weir_import("blocked.onnx", &graph)));
    STEP(refused(WEIR_BAD_FILE, weir_graph_parse(small_text, sizeof small_text - 2, &graph)));

    weir_program *program = load("small.weir");
    weir_tensor *x, *y;
    weir_variable *variable;
    STEP(refused(WEIR_BAD_FILE, weir_program_load("model.onnx", &(weir_program *){0})));
    STEP(weir_tensor_wrap(WEIR_F32, 1, (int64_t[]){4}, numbers, &x));
    STEP(refused(WEIR_INVALID_ARGUMENT, weir_call(NULL, program, &x, 1, &y, 1)));
    STEP(weir_variable_create(x, &variable));
    STEP(refused(WEIR_INVALID_ARGUMENT, update(program, variable)));
    weir_variable_release(variable);
    weir_tensor_release(x);
    weir_program_release(program);
}

/* ---- Looking inside ----------------------------------------------------------------------- */

static void trace_and_profile(void)
{
    weir_program *program = load("control.weir");
    weir_tensor *x = make_input();
    weir_trace *trace;
    weir_profile *profile;
    weir_pool *pool;
    STEP(weir_pool_create(2, &pool));
    STEP(weir_trace_start(1 << 20, &trace));
    STEP(submit(pool, program, x));
    STEP(weir_trace_save(trace, "trace.json"));
    REQUIRE(unlink("trace.json") == 0);
    REQUIRE(weir_trace_span_count(trace) + weir_trace_lost_count(trace) > 0);
    weir_trace_free(trace);

    STEP(weir_profile_create(program, &profile));
    STEP(weir_profile_call(pool, profile, &x, 1));
    note_text(weir_profile_row_at(profile, 0)->kernel);
    weir_profile_free(profile);
    weir_pool_release(pool);
    weir_tensor_release(x);
    weir_program_release(program);
}

/* External data that cannot be read is a blocker, so that the rest can still be seen. */
static weir_status inspect_with_data(const char *path, weir_inspection **out_inspection)
{
    TRY(weir_inspect(path, NULL, NULL, NULL, 0, out_inspection));
    const weir_inspected_model *model = weir_inspection_model(*out_inspection);
    if (!model->blocker_count || !strstr(model->blockers[0]->message, "w.bin"))
        return NULL;
    weir_inspection_free(*out_inspection);
    return status_out_of_memory();
}

static weir_inspection *inspect(const char *path)
{
    weir_inspection *inspection;
    STEP(inspect_with_data(path, &inspection));
    return inspection;
}

static void note_stage(weir_inspection *inspection, const char *stage, const char *format)
{
    char *text;
    STEP(weir_inspection_render(inspection, stage, NULL, -1, format, &text));
    note_owned(text);
}

static void inspect_and_compare(void)
{
    weir_inspection *source = inspect("model.onnx"), *compiled = inspect("small.weir");
    note_stage(source, NULL, "json");
    note_stage(source, "imported", "dot");
    note_stage(source, "fusion", "text");
    note_stage(compiled, NULL, "text");
    char *text;
    STEP(weir_diff(source, compiled, "text", &text, NULL));
    note_owned(text);
    weir_inspection_free(source);
    weir_inspection_free(compiled);
}

static void inspect_blocked(void)
{
    weir_inspection *inspection = inspect("blocked.onnx");
    const weir_inspected_model *model = weir_inspection_model(inspection);
    REQUIRE(model->blocker_count == 2);
    for (size_t i = 0; i < model->blocker_count; i++)
        note_bytes(model->blockers[i]->message, strcspn(model->blockers[i]->message, "\n"));
    weir_inspection_free(inspection);
}

static void report_on(weir_program *program)
{
    weir_inspection *inspection;
    weir_tensor *x = make_input();
    char *page;
    STEP(weir_inspect_memory(small_text, strlen(small_text), NULL, NULL, (weir_dim[]){{2, "n"}}, 1,
                             &inspection));
    STEP(weir_inspection_report(inspection, NULL, program, &x, program != NULL, &page));
    if (program)
        free(page);
    else
        note_owned(page);
    weir_tensor_release(x);
    weir_inspection_free(inspection);
}

static void report(void)
{
    report_on(NULL);
}

static void report_with_profile(void)
{
    weir_program *program = load("small.weir");
    report_on(program);
    weir_program_release(program);
}

static void debug(void)
{
    static const char text[] = "weir 1 input x: f32[n, 2] y = loop i < n carry a = x {\n"
                               "    origin \"root\" b = sqrt(mul(a, 2)) yield b } output y";
    weir_options *options = make_options("cache");
    weir_model *model;
    weir_diagnosis *diagnosis;
    weir_feed x = {"x", make_input()};
    STEP(weir_model_open_memory(text, strlen(text), NULL, options, &model));
    STEP(weir_model_debug(NULL, model, &x, 1, NULL, 0, -1, &diagnosis));
    note_text(weir_diagnosis_text(diagnosis));
    REQUIRE(weir_diagnosis_fault(diagnosis) == WEIR_FAULT_NAN);
    STEP(weir_diagnosis_cut(diagnosis, "case"));
    note_file("case/model.txt");
    folder_remove("case");
    weir_diagnosis_free(diagnosis);
    weir_tensor_release(x.tensor);
    weir_model_free(model);
    weir_options_free(options);
}

/* ---- Training ----------------------------------------------------------------------------- */

static weir_status take_step(weir_trainer *trainer, weir_variable *const *batch)
{
    weir_run *run;
    TRY(weir_trainer_recover(trainer));
    return finish(weir_trainer_step(NULL, trainer, batch, 2, 0.5, NULL, &run), &run);
}

static weir_status take_step_in_halves(weir_trainer *trainer, weir_variable *const *batch)
{
    weir_variable *gradients[8] = {0};
    size_t count = weir_trainer_port_count(trainer, WEIR_TRAINER_GRADIENTS);
    weir_run *run;
    weir_status status = weir_trainer_recover(trainer);
    for (int i = 0; i < 2 && !status; i++)
        status = weir_trainer_gradients(NULL, trainer, batch, 2, i, NULL, gradients + i * count,
                                        count, NULL);
    if (!status)
        status =
            finish(weir_trainer_apply(NULL, trainer, gradients, 2 * count, 0.5, NULL, &run), &run);
    for (size_t i = 0; i < 2 * count; i++)
        weir_variable_release(gradients[i]);
    return status;
}

static void train(void)
{
    weir_options *options = make_options("cache");
    weir_trainer_options *training;
    weir_trainer *trainer;
    weir_checkpoint *checkpoint;
    weir_variable *batch[] = {make_variable(), make_variable()};
    weir_run *run;
    STEP(weir_trainer_options_create(&training));
    STEP(weir_trainer_options_add_trainable(training, "b*"));
    STEP(weir_trainer_options_set_loss(training, WEIR_LOSS_MEAN_SQUARED_ERROR, "y"));
    STEP(weir_trainer_open("model.onnx", NULL, training, options, &trainer));
    STEP(take_step(trainer, batch));
    STEP(finish(weir_trainer_save(trainer, "state", NULL, -1, &run), &run));
    STEP(take_step_in_halves(trainer, batch));
    note_variable(weir_trainer_variable(trainer, "b"));
    STEP(weir_checkpoint_load("state", &checkpoint));
    STEP(finish(weir_trainer_restore(trainer, checkpoint, &run), &run));
    note_file("state");
    STEP(weir_trainer_export(trainer, "tuned/model.onnx"));
    import("tuned/model.onnx");
    weir_checkpoint_free(checkpoint);
    weir_trainer_free(trainer);
    weir_trainer_options_free(training);
    weir_options_free(options);
    weir_variable_release(batch[0]);
    weir_variable_release(batch[1]);
}

/* ---- Playing them ------------------------------------------------------------------------- */

#define SCENARIO(play, ...) {#play, play, __VA_ARGS__}

static const scenario scenarios[] = {
    SCENARIO(import_text, .sample = 20),
    SCENARIO(import_onnx, .sample = 20),
    SCENARIO(import_mxnet, .sample = 20),
    SCENARIO(differentiate, .sample = 20),
    SCENARIO(compile, .sample = 2, .joins_its_threads = true),
    SCENARIO(compile_with_cache, .sample = 1),
    SCENARIO(compile_to_library, .sample = 1),
    SCENARIO(load_and_save, .sample = 4),
    SCENARIO(run_on_own_pool, .sample = 8, .joins_its_threads = true),
    SCENARIO(run_on_shared_pool, .sample = 1, .is_first_use = true),
    SCENARIO(run_on_shared_memory, .sample = 2),
    SCENARIO(call_model, .sample = 2),
    SCENARIO(update_variables, .sample = 8),
    SCENARIO(save_and_restore, .sample = 4),
    SCENARIO(refuse, .sample = 8),
    SCENARIO(trace_and_profile, .sample = 4, .joins_its_threads = true),
    SCENARIO(inspect_and_compare, .sample = 4),
    SCENARIO(inspect_blocked, .sample = 4),
    SCENARIO(report, .sample = 1),
    SCENARIO(report_with_profile, .sample = 0), /* which runs for a second each time */
    SCENARIO(debug, .sample = 1),
    SCENARIO(train, .sample = 1),
};

static int64_t asked_sample;

static void survives(void **state)
{
    const scenario *s = *state;
    int64_t sample = asked_sample ? asked_sample : sized(s->sample, s->sample ? INT64_MAX : 1);
    if (sample == 0)
        skip();
    assert_true(scenario_survives(s, sample));
}

/* Another process writes the models, so that this one has used nothing when it forks. */
static int set_up(void **state)
{
    register_map("Copy", copy);
    REQUIRE(folder_enter(state) == 0);
    pid_t child = fork_to_exit();
    if (child == 0) {
        write_models();
        _exit(0);
    }
    return has_succeeded(child) ? 0 : -1;
}

int main(int argc, char **argv)
{
    struct CMUnitTest tests[COUNT_OF(scenarios)];
    for (size_t i = 0; i < COUNT_OF(scenarios); i++)
        tests[i] = (struct CMUnitTest){.name = scenarios[i].name,
                                       .test_func = survives,
                                       .initial_state = (void *)&scenarios[i]};
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    if (argc > 2)
        asked_sample = strtoll(argv[2], NULL, 10);
    return cmocka_run_group_tests(tests, set_up, folder_leave);
}
