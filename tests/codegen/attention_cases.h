/* Attention that is one kernel on every target, and near misses that must stay several. */
#ifndef WEIR_TESTS_CODEGEN_ATTENTION_CASES_H
#define WEIR_TESTS_CODEGEN_ATTENTION_CASES_H

#include "tests/codegen/kernel_check.h"

#define INPUTS(d, e)                                                       \
    "input q: $T[h, m, " #d "], k: $T[h, t, " #d "], v: $T[h, t, " #e "] " \
    "s = mul(matmul(q, transpose(k, [0, 2, 1])), 0.125) "

/* Query i sees keys up to i + shift, so with a negative shift the first see none. */
#define CAUSAL(shift)                                                           \
    "row = broadcast(reshape(add(iota(m), " #shift "), [1, m, 1]), [h, m, t]) " \
    "s = select(le(broadcast(reshape(iota(t), [1, 1, t]), [h, m, t]), row), s, -inf) "

#define ALONG_ROWS(value) "broadcast(reshape(" value ", [h, m, 1]), [h, m, t])"
#define POWERS "x = cast(s, f32) top = reduce(x, max, [2]) e = exp(sub(x, " ALONG_ROWS("top") ")) "
#define SOFTMAX POWERS "p = cast(div(e, " ALONG_ROWS("reduce(e, add, [2])") "), $T) "
#define ZEROS "broadcast(f32[1, 1, 1](0), [h, m, t])"
#define MIX "output y = matmul(p, v)"

static const kernel_case whole_attention[] = {
    {"several tiles of keys", INPUTS(32, 32) SOFTMAX MIX, "h=2 m=20 t=150", "attention"},
    {"one query", INPUTS(64, 64) SOFTMAX MIX, "h=2 m=1 t=67", "attention"},
    {"many queries", INPUTS(16, 16) CAUSAL(0) SOFTMAX MIX, "h=64 m=33 t=68", "attention"},
    {"odd heads", INPUTS(5, 19) SOFTMAX MIX, "h=1 m=3 t=2", "attention"},
};

static const kernel_case largest_heads[] = {
    {"128", INPUTS(128, 128) SOFTMAX MIX, "h=64 m=33 t=3", "attention"},
    {"128, with one query", INPUTS(128, 128) SOFTMAX MIX, "h=1 m=1 t=70", "attention"},
};

static const kernel_case rows_with_no_key[] = {
    {"NaN", INPUTS(8, 8) CAUSAL(-2) SOFTMAX MIX, "h=1 m=5 t=70", "attention"},
    {"NaN cleared",
     INPUTS(8, 8) CAUSAL(-2) SOFTMAX
     "p = select(xor(eq(p, p), broadcast(bool[1, 1, 1](true), [h, m, t])), " ZEROS ", p)" MIX,
     "h=1 m=5 t=70", "attention"},
    {"blind rows cleared",
     INPUTS(8, 8) CAUSAL(-2) SOFTMAX "p = select(" ALONG_ROWS("eq(top, -inf)") ", " ZEROS
                                                                               ", p)" MIX,
     "h=1 m=5 t=70", "attention"},
    {"no keys at all", INPUTS(8, 8) SOFTMAX MIX, "h=1 m=5 t=0", NULL},
};

static const kernel_case near_misses[] = {
    {"the weights are wanted", INPUTS(8, 8) SOFTMAX "output y = matmul(p, v), p", "h=1 m=6 t=9",
     "matmul rows matmul"},
    {"the scores are wanted", INPUTS(8, 8) SOFTMAX "output y = matmul(p, v), s", "h=1 m=6 t=9",
     "matmul rows matmul"},
    {"the weights are changed", INPUTS(8, 8) SOFTMAX "p = mul(p, p)" MIX, "h=1 m=6 t=9",
     "matmul rows matmul"},
    {"the sum is of something else",
     INPUTS(8, 8) POWERS "p = div(e, " ALONG_ROWS("reduce(abs(x), add, [2])") ")" MIX,
     "h=1 m=6 t=9", "matmul rows matmul"},
    {"the keys are reversed between",
     INPUTS(8, 8) "s = neg(slice(s, [0, 0, t - 1], [h, m, t], [1, 1, -1]))" SOFTMAX MIX,
     "h=1 m=6 t=9", "matmul rows matmul"},
};

#endif
