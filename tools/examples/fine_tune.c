/* Trains with libweir_rt alone, as a device would.
 *
 * usage: fine_tune STEP.weir STATE.safetensors BATCH.safetensors STEPS LEARNING_RATE
 *
 * STEP is a trainer's compiled step, and STATE its checkpoint, which this replaces. BATCH has a
 * tensor for each of the model's inputs and targets. A step's ports are bound by name: an output is
 * the next value of the input that has its name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir/checkpoint.h>

enum { MOST_VARIABLES = 4096 };

static const char *names[MOST_VARIABLES];
static weir_variable *variables[MOST_VARIABLES], *inputs[MOST_VARIABLES], *outputs[MOST_VARIABLES];
static size_t variable_count;

static _Noreturn void fail(const char *message, const char *detail)
{
    fprintf(stderr, "error: %s%s\n", message, detail);
    exit(1); /* NOLINT(concurrency-mt-unsafe) */
}

static void check(weir_status status)
{
    if (status)
        fail(weir_status_message(status), "");
}

static weir_variable *add_variable(const char *name, weir_tensor *value)
{
    if (variable_count == MOST_VARIABLES)
        fail("there are too many tensors", "");
    names[variable_count] = name;
    check(weir_variable_create(value, &variables[variable_count]));
    return variables[variable_count++];
}

/* The names live as long as the result. */
static weir_checkpoint *add_variables_of(const char *path)
{
    weir_checkpoint *file;
    check(weir_checkpoint_load(path, &file));
    for (size_t i = 0; i < weir_checkpoint_count(file); i++)
        add_variable(weir_checkpoint_name(file, i), weir_checkpoint_tensor(file, i));
    return file;
}

static weir_variable *variable_for(const weir_port *port)
{
    for (size_t i = 0; i < variable_count; i++)
        if (strcmp(names[i], weir_port_name(port)) == 0)
            return variables[i];
    fail("neither file has the tensor ", weir_port_name(port));
}

int main(int argc, char **argv)
{
    if (argc != 6)
        fail("usage: fine_tune STEP.weir STATE.safetensors BATCH.safetensors STEPS RATE", "");
    weir_program *step;
    check(weir_program_load(argv[1], &step));
    weir_checkpoint *state = add_variables_of(argv[2]);
    size_t state_count = variable_count;
    weir_checkpoint *batch = add_variables_of(argv[3]);

    double rate = strtod(argv[5], NULL);
    weir_tensor *tensor;
    check(weir_tensor_wrap(WEIR_F64, 0, NULL, &rate, &tensor));
    add_variable("weir.learning_rate", tensor);
    weir_tensor_release(tensor);
    weir_variable *loss = add_variable("weir.loss", NULL);

    size_t input_count = weir_program_input_count(step);
    size_t output_count = weir_program_output_count(step);
    if (input_count > variable_count || output_count > variable_count)
        fail("the files have too few tensors for ", argv[1]);
    for (size_t i = 0; i < input_count; i++)
        inputs[i] = variable_for(weir_program_input(step, i));
    for (size_t i = 0; i < output_count; i++)
        outputs[i] = variable_for(weir_program_output(step, i));

    for (long left = strtol(argv[4], NULL, 10); left > 0; left--) {
        check(weir_enqueue(NULL, step, inputs, input_count, outputs, output_count, NULL));
        check(weir_variable_read(loss, -1, &tensor));
        const void *value = weir_tensor_data(tensor);
        printf("%.9g\n", weir_tensor_dtype(tensor) == WEIR_F64 ? *(const double *)value
                                                               : *(const float *)value);
        weir_tensor_release(tensor);
    }

    weir_run *run;
    check(weir_checkpoint_save(argv[2], WEIR_SAFETENSORS, names, variables, state_count,
                               weir_checkpoint_metadata(state), -1, &run));
    check(weir_run_wait(run));
    weir_run_release(run);
    for (size_t i = 0; i < variable_count; i++)
        weir_variable_release(variables[i]);
    weir_checkpoint_free(batch);
    weir_checkpoint_free(state);
    weir_program_release(step);
    return 0;
}
