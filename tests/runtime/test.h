/* cmocka, with the headers that it needs first, and a seeded random source. */
#ifndef WEIR_TESTS_RUNTIME_TEST_H
#define WEIR_TESTS_RUNTIME_TEST_H

#include "runtime/base/status.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

#define ASSERT_OK(call)                                   \
    do {                                                  \
        weir_status status_ = (call);                     \
        if (status_)                                      \
            fail_msg("%s", weir_status_message(status_)); \
    } while (0)

/* The call must fail with `code` and a message that contains `words`. */
#define ASSERT_FAILS(call, code, words)                                                          \
    do {                                                                                         \
        weir_status status_ = (call);                                                            \
        if (weir_status_code(status_) != (code) || !strstr(weir_status_message(status_), words)) \
            fail_msg("expected error %d with \"%s\", but got %d: %s", code, words,               \
                     weir_status_code(status_), weir_status_message(status_));                   \
        weir_status_free(status_);                                                               \
    } while (0)

/* SplitMix64. */
static inline uint64_t random_next(uint64_t *seed)
{
    uint64_t z = *seed += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

/* In [low, high]. */
static inline int64_t random_between(uint64_t *seed, int64_t low, int64_t high)
{
    return low + (int64_t)(random_next(seed) % (uint64_t)(high - low + 1));
}

#endif
