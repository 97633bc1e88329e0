/* Multiply-adds that wait for nothing. The build optimises this file and lets it fuse them. */
#include "tools/inspect/report/fma_trial.h"

/* Enough independent chains to cover the latency, and few enough for the registers. */
#define TWELVE_CHAINS(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11)
#ifdef __x86_64__
#define EACH_CHAIN TWELVE_CHAINS
#define NEXT(x) ((x) * scale + offset)
#define IN_REGISTER "+v"
enum { CHAINS = 12 };
#else
#define EACH_CHAIN(X) TWELVE_CHAINS(X) X(12) X(13) X(14) X(15) X(16) X(17) X(18) X(19)
/* NEON overwrites the addend, so that must be the chain. */
#define NEXT(x) ((x) + (x) * (scale * 1e-9f))
#define IN_REGISTER "+w"
enum { CHAINS = 20 };
#endif

/* The empty asm hides the value from the optimiser. No chain grows enough to overflow. */
#define DECLARE(i) vector x##i = offset * (float)(i + 1);
#define STEP(i)        \
    x##i = NEXT(x##i); \
    __asm__ volatile("" : IN_REGISTER(x##i));

#define DEFINE_TRIAL(name, features, lanes)                                \
    __attribute__((target(features))) static double name(int steps)        \
    {                                                                      \
        typedef float vector __attribute__((vector_size(4 * (lanes))));    \
        vector scale = (vector){0} + 0.7431f, offset = (vector){0} + 1.3f; \
        EACH_CHAIN(DECLARE)                                                \
        for (int step = 0; step < steps; step++) {                         \
            EACH_CHAIN(STEP)                                               \
        }                                                                  \
        return 2.0 * (lanes) * CHAINS * steps;                             \
    }

#ifdef __x86_64__
DEFINE_TRIAL(trial_avx512, "avx512f", 16)
DEFINE_TRIAL(trial_avx2, "avx2,fma", 8)
DEFINE_TRIAL(trial_sse2, "sse2", 4)
#else
DEFINE_TRIAL(trial_neon, "+simd", 4)
#endif

fma_trial widest_fma_trial(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return (fma_trial){"AVX-512", trial_avx512};
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return (fma_trial){"AVX2", trial_avx2};
    return (fma_trial){"SSE2", trial_sse2};
#else
    return (fma_trial){"NEON", trial_neon};
#endif
}
