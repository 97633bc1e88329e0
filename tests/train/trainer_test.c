/* The trainer's C API: on a built graph, from many threads, and with wrong arguments. */
#include "tests/frontend/writer.h"
#include "tests/runtime/folder.h"
#include "tests/runtime/test.h"
#include "tests/runtime/threads.h"

#include <weir/train.h>

enum { THREADS = 4, STEPS = 20, WIDTH = 3 }; /* the last, of a list of gradients */

static weir_tensor *tensor_of(float a, float b)
{
    weir_tensor *tensor;
    ASSERT_OK(weir_tensor_create(WEIR_F32, 1, (int64_t[]){2}, &tensor));
    memcpy(weir_tensor_data(tensor), (float[]){a, b}, 2 * sizeof(float));
    return tensor;
}

static weir_variable *pair_of(float a, float b)
{
    weir_variable *variable;
    weir_tensor *tensor = tensor_of(a, b);
    ASSERT_OK(weir_variable_create(tensor, &variable));
    weir_tensor_release(tensor);
    return variable;
}

/* y . slopes, whose gradient does not depend on the weights. */
static weir_value tilted(__attribute__((unused)) void *context, weir_graph *g)
{
    weir_value slopes = weir_input(g, "slopes", WEIR_F32, 1, &(weir_dim){.size = 2});
    return weir_matmul(g, weir_graph_output(g, 0, NULL), slopes);
}

typedef struct fixture {
    weir_graph *graph;
    weir_trainer *trainer;
    weir_variable *batch[2];
} fixture;

/* y = x * w, from w = [1, 2]. The batch's loss is then 10, and its gradient [2, 4]. */
static fixture make_fixture(void)
{
    fixture f = {.batch = {pair_of(1, 1), pair_of(2, 4)}};
    ASSERT_OK(weir_graph_create(&f.graph));
    weir_value x = weir_input(f.graph, "x", WEIR_F32, 1, &(weir_dim){.size = 2});
    weir_value w = weir_input(f.graph, "w", WEIR_F32, 1, &(weir_dim){.size = 2});
    weir_output(f.graph, "y", weir_binary(f.graph, WEIR_MUL, x, w));

    weir_trainer_options *options;
    weir_tensor *first = tensor_of(1, 2);
    ASSERT_OK(weir_trainer_options_create(&options));
    ASSERT_OK(weir_trainer_options_add_weight(options, "w", first));
    ASSERT_OK(weir_trainer_options_set_loss_function(options, tilted, NULL));
    weir_tensor_release(first);
    ASSERT_OK(weir_trainer_open_graph(f.graph, options, NULL, &f.trainer));
    weir_trainer_options_free(options);
    return f;
}

static void free_fixture(fixture *f)
{
    weir_trainer_free(f->trainer);
    weir_graph_free(f->graph);
    weir_variable_release(f->batch[0]);
    weir_variable_release(f->batch[1]);
}

/* Every step moves the weights by [-0.5, -1]. Returns how many there have been. */
static int64_t check_weights(const weir_trainer *trainer)
{
    weir_tensor *w, *steps;
    ASSERT_OK(weir_variable_read(weir_trainer_variable(trainer, "w"), -1, &w));
    ASSERT_OK(weir_variable_read(weir_trainer_variable(trainer, "weir.steps"), -1, &steps));
    int64_t count = *(const int64_t *)weir_tensor_data(steps);
    const float expected[] = {1 - (float)count / 2, 2 - (float)count};
    assert_memory_equal(weir_tensor_data(w), expected, sizeof expected);
    weir_tensor_release(w);
    weir_tensor_release(steps);
    return count;
}

static int fails(weir_status status)
{
    weir_status_free(status);
    return status != NULL;
}

static int train_and_save(void *context, int thread)
{
    const fixture *f = context;
    weir_variable *gradients[2 * WIDTH];
    weir_run *saving = NULL;
    int mistakes = 0;
    for (int step = 0; step < STEPS; step++) {
        mistakes += fails(weir_trainer_step(NULL, f->trainer, f->batch, 2, 0.25, NULL, NULL));
        for (size_t i = 0; i < 2; i++)
            mistakes += fails(weir_trainer_gradients(NULL, f->trainer, f->batch, 2, thread, NULL,
                                                     gradients + i * WIDTH, WIDTH, NULL));
        mistakes += fails(
            weir_trainer_apply(NULL, f->trainer, gradients, COUNT_OF(gradients), 0.25, NULL, NULL));
        for (size_t i = 0; i < COUNT_OF(gradients); i++)
            weir_variable_release(gradients[i]);
        if (step == STEPS / 2)
            mistakes +=
                fails(weir_trainer_save(f->trainer, "state.safetensors", NULL, -1, &saving));
    }
    mistakes += fails(weir_run_wait(saving));
    weir_run_release(saving);
    return mistakes;
}

TEST(threads_share_a_trainer_before_its_first_compile)
{
    fixture f = make_fixture();
    assert_int_equal(threads_run(THREADS, train_and_save, &f), 0);
    assert_int_equal(check_weights(f.trainer), 2 * THREADS * STEPS);

    weir_checkpoint *checkpoint;
    weir_run *run;
    ASSERT_OK(weir_checkpoint_load("state.safetensors", &checkpoint));
    ASSERT_OK(weir_trainer_restore(f.trainer, checkpoint, &run));
    weir_checkpoint_free(checkpoint);
    ASSERT_OK(weir_run_wait(run));
    weir_run_release(run);
    assert_in_range(check_weights(f.trainer), STEPS, 2 * THREADS * STEPS - 1);
    free_fixture(&f);
}

TEST(a_step_outlives_its_trainer)
{
    fixture f = make_fixture();
    weir_run *run;
    assert_string_equal(weir_trainer_port(f.trainer, WEIR_TRAINER_BATCH, 1)->name, "slopes");
    assert_null(weir_trainer_port(f.trainer, WEIR_TRAINER_INPUTS, 1));
    ASSERT_OK(weir_trainer_step(NULL, f.trainer, f.batch, 2, 1, NULL, &run));
    free_fixture(&f);
    ASSERT_OK(weir_run_wait(run));
    assert_true(*(const float *)weir_tensor_data(weir_run_output(run, 0)) == 10);
    weir_run_release(run);
}

TEST(wrong_arguments_are_refused)
{
    fixture f = make_fixture();
    weir_trainer *t = f.trainer, *other;
    weir_variable *none[WIDTH] = {0};
    weir_code wrong = WEIR_INVALID_ARGUMENT;
    ASSERT_FAILS(weir_trainer_open(NULL, NULL, NULL, NULL, &other), wrong, "`path` is NULL");
    ASSERT_FAILS(weir_trainer_open_graph(f.graph, NULL, NULL, &other), wrong,
                 "no weights to train");
    ASSERT_FAILS(weir_trainer_step(NULL, NULL, none, 2, 1, NULL, NULL), wrong, "trainer is NULL");
    ASSERT_FAILS(weir_trainer_step(NULL, t, none, 1, 1, NULL, NULL), wrong, "must have 2");
    ASSERT_FAILS(weir_trainer_step(NULL, t, NULL, 2, 1, NULL, NULL), wrong, "the batch is NULL");
    ASSERT_FAILS(weir_trainer_apply(NULL, t, none, 2, 1, NULL, NULL), wrong, "lists of 3");
    ASSERT_FAILS(weir_trainer_apply(NULL, t, none, 3, 1, NULL, NULL), wrong, "gradient 0 is NULL");
    ASSERT_FAILS(weir_trainer_gradients(NULL, t, f.batch, 2, 0, "gpu", none, WIDTH, NULL), wrong,
                 "not a device");
    ASSERT_FAILS(weir_trainer_export(t, "m.onnx"), WEIR_UNSUPPORTED, "checkpoint instead");
    assert_null(weir_trainer_graph(t, "backward"));
    assert_int_equal(check_weights(t), 0);
    free_fixture(&f);
}

/* Whatever one changed bit makes of a model, what is written back opens with the same state. */
TEST(damaged_models_are_refused_or_written_back)
{
    static const message none;
    static const float two[] = {1, 2};
    message inner = JOIN(graph_floats("w", "2", two, 2), graph_node("Mul", "h w", "z", none),
                         graph_output("z"));
    message branches = JOIN(node_graph("then_branch", inner), node_graph("else_branch", inner));
    message file =
        JOIN(model_of(JOIN(graph_input("x", WEIR_F32, "n 2"), graph_input("c", WEIR_BOOL, ""),
                           graph_floats("s", "2", two, 2), graph_floats("m", "2", two, 2),
                           graph_node("Identity", "s", "v", none),
                           graph_node("BatchNormalization", "x s s m v", "h", none),
                           graph_node("If", "c", "y", branches), graph_output("y"))),
             text_field(2, "pytorch"));
    uint8_t *bytes = test_malloc(file.size);
    size_t opened = 0;
    for (size_t place = 0; place <= file.size; place++) {
        memcpy(bytes, file.bytes, file.size);
        if (place < file.size)
            bytes[place] ^= 1 << place % 7;
        weir_trainer *trainer, *again;
        weir_status status = weir_trainer_open_memory(bytes, file.size, NULL, NULL, NULL, &trainer);
        if (place == file.size || weir_status_code(status) == WEIR_INTERNAL)
            ASSERT_OK(status);
        if (fails(status))
            continue;
        ASSERT_OK(weir_trainer_export(trainer, "m.onnx"));
        ASSERT_OK(weir_trainer_open("m.onnx", NULL, NULL, NULL, &again));
        assert_int_equal(weir_trainer_port_count(again, WEIR_TRAINER_STATE),
                         weir_trainer_port_count(trainer, WEIR_TRAINER_STATE));
        weir_trainer_free(again);
        weir_trainer_free(trainer);
        opened++;
    }
    assert_true(opened > 10);
    test_free(bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(threads_share_a_trainer_before_its_first_compile),
        cmocka_unit_test(a_step_outlives_its_trainer),
        cmocka_unit_test(wrong_arguments_are_refused),
        TEST_IN_FOLDER(damaged_models_are_refused_or_written_back),
    };
    return cmocka_run_group_tests(tests, NULL, writer_clear);
}
