/* Runs a `.weir` file with libweir_rt alone: once for each set of inputs on stdin, to stdout. */
#include "tests/emulated/tensor_stream.h"

#include <stdlib.h>

enum { MAX_PORTS = 256 };

static void check(weir_status status)
{
    if (!status)
        return;
    fprintf(stderr, "%s\n", weir_status_message(status));
    exit(1);
}

static void run_once(weir_program *program)
{
    size_t input_count = weir_program_input_count(program);
    size_t output_count = weir_program_output_count(program);
    weir_tensor *inputs[MAX_PORTS] = {0}, *outputs[MAX_PORTS] = {0};
    if (input_count > MAX_PORTS || output_count > MAX_PORTS)
        exit(2);
    for (size_t i = 0; i < input_count; i++)
        inputs[i] = stream_read(stdin);
    check(weir_call(NULL, program, inputs, input_count, outputs, output_count));
    for (size_t i = 0; i < input_count; i++)
        weir_tensor_release(inputs[i]);
    for (size_t i = 0; i < output_count; i++) {
        stream_write(stdout, outputs[i]);
        weir_tensor_release(outputs[i]);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: runner FILE RUN_COUNT <INPUTS >OUTPUTS\n", stderr);
        return 2;
    }
    weir_program *program;
    check(weir_program_load(argv[1], &program));
    for (long runs = strtol(argv[2], NULL, 10); runs > 0; runs--)
        run_once(program);
    weir_program_release(program);
    return fflush(stdout) != 0 || ferror(stdout);
}
