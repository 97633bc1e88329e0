/* libFuzzer's entry points, for the target that $WEIR_FUZZ_TARGET names. tools/fuzz runs this. */
#include "tests/fuzz/mutate.h"
#include "tests/fuzz/targets.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const struct target {
    const char *name;
    fuzz_target *run;
    mutator *mutate;
} targets[] =
    {
        {"onnx", fuzz_onnx, mutate_onnx},
        {"mxnet", fuzz_mxnet, mutate_words},
        {"text", fuzz_text, mutate_words},
        {"tensors", fuzz_tensors, mutate_tensors},
        {"executable", fuzz_executable, mutate_executable},
},
  *target;

/* The one second of docs/limits.md, as slowed by the sanitizers and by tracing. */
enum { MOST_SECONDS = 10 };

static long budget; /* of CPU seconds; 0 for no end */

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *bytes, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t capacity, unsigned seed);

int LLVMFuzzerInitialize(__attribute__((unused)) int *count,
                         __attribute__((unused)) char ***arguments)
{
    const char *name = secure_getenv("WEIR_FUZZ_TARGET");
    for (size_t i = 0; name && i < COUNT_OF(targets); i++)
        if (strcmp(name, targets[i].name) == 0)
            target = &targets[i];
    const char *seconds = secure_getenv("WEIR_FUZZ_SECONDS");
    budget = seconds ? strtol(seconds, NULL, 10) : 0;
    if (!target) {
        fputs("WEIR_FUZZ_TARGET names no target\n", stderr);
        _Exit(2);
    }
    return 0;
}

/* libFuzzer's own limits go by the clock, and so depend on what else the machine does. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    clock_t start = clock();
    if (budget && start / CLOCKS_PER_SEC >= budget) {
        budget = 0;
        raise(SIGUSR1); /* which asks libFuzzer to finish */
    }
    weir_status fault = target->run(bytes, size);
    long seconds = (clock() - start) / CLOCKS_PER_SEC;
    if (!fault && seconds >= MOST_SECONDS)
        fault = status_new(WEIR_TIMED_OUT, "the input took %ld seconds", seconds);
    if (fault) {
        fprintf(stderr, "fault: %s\n", weir_status_message(fault));
        abort();
    }
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    mutant m = {bytes, size, capacity, {bytes, size}, seed};
    (pick(&m, 8) ? target->mutate : mutate_bytes)(&m);
    return m.size;
}

/* libFuzzer asks for this as often as for a mutation, but pieces of another input seldom fit. */
size_t LLVMFuzzerCustomCrossOver(const uint8_t *bytes, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t capacity, unsigned seed)
{
    mutant m = {out, size, capacity, {other, other_size}, seed};
    if (size > capacity || pick(&m, 4))
        return 0;
    memcpy(out, bytes, size);
    target->mutate(&m);
    return m.size;
}
