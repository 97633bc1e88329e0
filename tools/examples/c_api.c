/* The C API from end to end.
 *
 *   c_api          builds a classifier, compiles it once, and runs it from several threads
 *   c_api MODEL    runs an ONNX, IR text or .weir file on zeros, and describes its outputs */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir/compile.h>
#include <weir/import.h>

enum { FEATURES = 3, CLASSES = 2, THREADS = 4 };

static const float weights[FEATURES][CLASSES] = {{1, -1}, {0.5f, 0.5f}, {-2, 1}};
static const float bias[CLASSES] = {0.25f, 0};

static void check(weir_status status)
{
    if (!status)
        return;
    fprintf(stderr, "error: %s\n", weir_status_message(status));
    weir_status_free(status);
    exit(1);
}

/* softmax(x * weights + bias), for any number of rows. Errors wait until the compile. */
static weir_program *build_classifier(void)
{
    weir_graph *g;
    check(weir_graph_create(&g));
    weir_value x =
        weir_input(g, "x", WEIR_F32, 2, (weir_dim[]){{.name = "batch"}, {.size = FEATURES}});
    weir_value w = weir_constant(g, WEIR_F32, 2, (int64_t[]){FEATURES, CLASSES}, weights);
    weir_value b = weir_constant(g, WEIR_F32, 1, (int64_t[]){CLASSES}, bias);
    weir_value scores = weir_binary(g, WEIR_ADD, weir_matmul(g, x, w), b);
    weir_output(g, "probabilities", weir_softmax(g, scores, -1));

    weir_program *program;
    check(weir_compile(g, NULL, &program));
    weir_graph_free(g);
    return program;
}

typedef struct job {
    weir_program *program;
    int batch;
    float rows[THREADS][FEATURES], results[THREADS][CLASSES];
} job;

static void *classify(void *argument)
{
    job *j = argument;
    weir_tensor *input;
    weir_run *run;
    check(weir_tensor_wrap(WEIR_F32, 2, (int64_t[]){j->batch, FEATURES}, j->rows, &input));
    check(weir_submit(NULL, j->program, &input, 1, &run));
    weir_tensor_release(input); /* The run has its own reference. */

    check(weir_run_wait(run));
    const weir_tensor *output = weir_run_output(run, 0);
    memcpy(j->results, weir_tensor_data(output), weir_tensor_byte_count(output));
    weir_run_release(run);
    return NULL;
}

/* Prints a row's probability of class 0, and tells whether plain C agrees with it. */
static bool report(const float *row, const float *result)
{
    float lead = bias[0] - bias[1];
    for (int i = 0; i < FEATURES; i++)
        lead += row[i] * (weights[i][0] - weights[i][1]);
    printf(" %.4f", result[0]);
    return fabsf(result[0] - 1 / (1 + expf(-lead))) < 1e-5f;
}

static int run_classifier(void)
{
    weir_program *program = build_classifier();
    job jobs[THREADS];
    pthread_t threads[THREADS];
    for (int t = 0; t < THREADS; t++) {
        jobs[t] = (job){.program = program, .batch = t + 1};
        for (int row = 0; row < jobs[t].batch; row++)
            jobs[t].rows[row][row % FEATURES] = (float)(t + 1) / 4;
        if (pthread_create(&threads[t], NULL, classify, &jobs[t]))
            exit(1);
    }

    bool right = true;
    for (int t = 0; t < THREADS; t++) {
        pthread_join(threads[t], NULL);
        printf("batch of %d:", jobs[t].batch);
        for (int row = 0; row < jobs[t].batch; row++)
            right &= report(jobs[t].rows[row], jobs[t].results[row]);
        printf("\n");
    }
    weir_program_release(program);
    puts(right ? "all as expected" : "WRONG");
    return !right;
}

static weir_program *open_model(const char *path)
{
    weir_program *program;
    const char *extension = strrchr(path, '.');
    if (extension && !strcmp(extension, ".weir")) {
        check(weir_program_load(path, &program));
        return program;
    }
    weir_graph *g;
    check(weir_import(path, &g));
    check(weir_compile(g, NULL, &program));
    weir_graph_free(g);
    return program;
}

/* Sizes that may vary are 1. */
static weir_tensor *zeros_for(const weir_port *port)
{
    int64_t dims[WEIR_MAX_RANK] = {0};
    for (int axis = 0; axis < weir_port_rank(port); axis++)
        dims[axis] = weir_port_dim(port, axis) < 0 ? 1 : weir_port_dim(port, axis);
    weir_tensor *tensor;
    check(weir_tensor_create(weir_port_dtype(port), weir_port_rank(port), dims, &tensor));
    memset(weir_tensor_data(tensor), 0, weir_tensor_byte_count(tensor));
    return tensor;
}

static int run_model(const char *path)
{
    weir_program *program = open_model(path);
    size_t input_count = weir_program_input_count(program);
    size_t output_count = weir_program_output_count(program);
    weir_tensor **tensors = calloc(input_count + output_count + 1, sizeof(weir_tensor *));
    if (!tensors)
        return 1;
    for (size_t i = 0; i < input_count; i++)
        tensors[i] = zeros_for(weir_program_input(program, i));
    check(weir_call(NULL, program, tensors, input_count, tensors + input_count, output_count));

    for (size_t i = 0; i < output_count; i++) {
        const weir_tensor *output = tensors[input_count + i];
        printf("%s: %s[", weir_port_name(weir_program_output(program, i)),
               weir_dtype_name(weir_tensor_dtype(output)));
        for (int axis = 0; axis < weir_tensor_rank(output); axis++)
            printf("%s%lld", axis ? ", " : "", (long long)weir_tensor_dims(output)[axis]);
        printf("]\n");
    }
    for (size_t i = 0; i < input_count + output_count; i++)
        weir_tensor_release(tensors[i]);
    free(tensors);
    weir_program_release(program);
    return 0;
}

int main(int argc, char **argv)
{
    return argc > 1 ? run_model(argv[1]) : run_classifier();
}
