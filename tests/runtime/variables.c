/* The engine's test programs and shorthands. */
#include "tests/runtime/variables.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_INPUTS = 8, ALARM_SECONDS = 120 };

atomic_word variables_gate, variables_gate_arrivals;

weir_program *variables_mixer(uint32_t input_count, uint32_t mix_count, bool echoes)
{
    assembly a = {0};
    asm_dim n = {asm_register(&a, 0), "n"};
    uint32_t buffers[1 + MOST_INPUTS];
    assert_in_range(input_count, 1, MOST_INPUTS);
    for (uint32_t i = 0; i < input_count; i++)
        buffers[1 + i] = asm_input(&a, (char[]){(char)('a' + i), 0}, 1, &n);
    asm_begin_plan(&a);
    for (uint32_t j = 0; j < mix_count; j++) {
        buffers[0] = asm_output(&a, "mix", n);
        ASM_LAUNCH(&a, kernel_mix, (asm_list){buffers, 1 + input_count},
                   LIST(asm_register(&a, j + 1), asm_register(&a, input_count)), n.size,
                   .bytes = input_count % 2);
    }
    for (uint32_t i = 0; echoes && i < input_count; i++)
        ASM_LAUNCH(&a, kernel_copy, LIST(asm_output(&a, "echo", n), buffers[1 + i]), NO_LIST,
                   n.size, .bytes = 1);
    asm_end_plan(&a, FORMAT_NONE);
    return sample_load(&a);
}

void await_at_least(const atomic_word *word, uint64_t value)
{
    while (sync_load_acquire(word) < value)
        usleep(50);
}

KERNEL(kernel_gated)
{
    sync_add(&variables_gate_arrivals, 1);
    await_at_least(&variables_gate, 1);
    return kernel_mix(buffers, dims, first, end, scratch);
}

void variables_check(weir_status status)
{
    if (!status)
        return;
    fprintf(stderr, "unexpected error: %s\n", weir_status_message(status));
    abort();
}

weir_variable *variable_of(int64_t value)
{
    weir_tensor *tensor;
    weir_variable *variable;
    variables_check(weir_tensor_create(WEIR_I64, 1, (int64_t[]){1}, &tensor));
    *(int64_t *)weir_tensor_data(tensor) = value;
    variables_check(weir_variable_create(tensor, &variable));
    weir_tensor_release(tensor);
    return variable;
}

int64_t variable_number(weir_variable *variable)
{
    weir_tensor *tensor;
    variables_check(weir_variable_read(variable, -1, &tensor));
    int64_t value = *(int64_t *)weir_tensor_data(tensor);
    weir_tensor_release(tensor);
    return value;
}

pid_t fork_with_alarm(void)
{
    pid_t child = fork();
    if (child == 0)
        alarm(ALARM_SECONDS);
    return child;
}

void expect_success(pid_t child)
{
    int outcome;
    assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_int_equal(outcome, 0);
}

bool children_can_start_threads(void)
{
    return !WEIR_TSAN && !getenv("WEIR_TEST_UNDER_QEMU");
}
