/* Mutations that keep an input's structure, so that most reach past the parser's first checks. */
#ifndef WEIR_TESTS_FUZZ_MUTATE_H
#define WEIR_TESTS_FUZZ_MUTATE_H

#include "runtime/base/base.h"

typedef struct byte_span {
    const uint8_t *bytes;
    size_t size;
} byte_span;

typedef struct mutant {
    uint8_t *bytes;
    size_t size, capacity;
    byte_span donor; /* where pieces come from: another input, or this one */
    uint64_t seed;
} mutant;

/* libFuzzer's own mutations, which draw on the dictionary and on the comparisons that it saw. */
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);

/* In [0, count), or 0 if `count` is. */
size_t pick(mutant *m, size_t count);

/* A number that is small, near `old`, or at the edge of a limit or a type. */
int64_t awkward_integer(mutant *m, int64_t old);
float awkward_float(mutant *m);

/* Replaces `size` bytes at `at`. False, and no change, if there is no room. */
bool splice(mutant *m, size_t at, size_t size, byte_span replacement);

typedef void mutator(mutant *m);

mutator mutate_bytes;
mutator mutate_onnx;
mutator mutate_words; /* of text, which a NUL and binary data may follow */
mutator mutate_tensors;
mutator mutate_executable;

#endif
