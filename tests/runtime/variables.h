/* Programs and shorthands for the tests of the engine. Values are i64 vectors. */
#ifndef WEIR_TESTS_RUNTIME_VARIABLES_H
#define WEIR_TESTS_RUNTIME_VARIABLES_H

#include "runtime/base/sync.h"
#include "tests/runtime/samples.h"

#include <sys/types.h>
#include <weir/engine.h>

/* Gives `mix_count` outputs, of which number j folds all the inputs into j + 1 with sample_mix,
 * and then if it `echoes` a copy of each input. Its runs are brief if it has an odd number of
 * inputs. */
weir_program *variables_mixer(uint32_t input_count, uint32_t mix_count, bool echoes);

/* While this is 0, kernel_gated waits. It then does what kernel_mix does. */
extern atomic_word variables_gate, variables_gate_arrivals;
KERNEL(kernel_gated);

/* These abort on failure, so any thread may use them. */
weir_variable *variable_of(int64_t value);
int64_t variable_number(weir_variable *variable);
void variables_check(weir_status status);

void await_at_least(const atomic_word *word, uint64_t value);

/* The child is killed if it hangs. */
pid_t fork_with_alarm(void);
void expect_success(pid_t child);

/* ThreadSanitizer and QEMU cannot start threads in the child of a process that has several. */
bool children_can_start_threads(void);

#endif
