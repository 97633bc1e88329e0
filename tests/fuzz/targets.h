/* What the fuzzer does with an input, for each parser. Refusing the input is fine. A target returns
 * an error only for a fault in Weir, and the sanitizers watch for the rest. */
#ifndef WEIR_TESTS_FUZZ_TARGETS_H
#define WEIR_TESTS_FUZZ_TARGETS_H

#include "runtime/base/status.h"

#include <weir/import.h>

typedef weir_status fuzz_target(const uint8_t *bytes, size_t size);

/* The graph must verify before and after each pass, and is then scheduled and planned. */
fuzz_target fuzz_onnx;

/* The same for a symbol's JSON, which a NUL and its `.params` may follow. */
fuzz_target fuzz_mxnet;

/* The same for IR text, which must also print as text that reads back as itself. */
fuzz_target fuzz_text;

/* Any format of tensor file. */
fuzz_target fuzz_tensors;

/* A `.weir` file, whose checksums are first made right. Its code never runs. */
fuzz_target fuzz_executable;

/* For the targets of models and executables. `options` may be NULL. What could not be opened must
 * have a blocker, and what could must not have one in a node. */
weir_status try_inspection(const void *bytes, size_t size, const weir_import_options *options,
                           bool was_opened);

/* Whether these are `.params` whose sparse arrays are within the limit, yet too large to be worth
 * the fuzzer's time. */
bool is_slow_to_expand(const uint8_t *bytes, size_t size);

/* Frees a refusal, and passes on an error that blames Weir or the machine rather than the input. */
static inline weir_status unless_refusal(weir_status status)
{
    weir_code code = weir_status_code(status);
    if (code == WEIR_INTERNAL || code == WEIR_OUT_OF_MEMORY)
        return status;
    weir_status_free(status);
    return NULL;
}

#endif
