/* Measures one core's peak rate of f32 multiply-adds, with the widest vectors that it has.
 *
 * usage: fma_peak [SECONDS]. Prints the instruction set, then the GFLOP/s of each short trial. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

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
enum { STEPS = 1 << 20 };

/* The empty asm hides the value from the optimiser. No chain grows enough to overflow. */
#define DECLARE(i) vector x##i = offset * (float)(i + 1);
#define STEP(i)        \
    x##i = NEXT(x##i); \
    __asm__ volatile("" : IN_REGISTER(x##i));

#define DEFINE_TRIAL(name, features, lanes)                                \
    __attribute__((target(features))) static double name(void)             \
    {                                                                      \
        typedef float vector __attribute__((vector_size(4 * (lanes))));    \
        vector scale = (vector){0} + 0.7431f, offset = (vector){0} + 1.3f; \
        EACH_CHAIN(DECLARE)                                                \
        for (int step = 0; step < STEPS; step++) {                         \
            EACH_CHAIN(STEP)                                               \
        }                                                                  \
        return 2.0 * (lanes) * CHAINS * STEPS;                             \
    }

/* Each returns the operations that it did. */
#ifdef __x86_64__
DEFINE_TRIAL(trial_avx512, "avx512f", 16)
DEFINE_TRIAL(trial_avx2, "avx2,fma", 8)
DEFINE_TRIAL(trial_sse2, "sse2", 4)
#else
DEFINE_TRIAL(trial_neon, "+simd", 4)
#endif

static double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? strtod(argv[1], NULL) : 0.5;
    if (argc > 2 || !(seconds > 0)) {
        fputs("usage: fma_peak [SECONDS]\n", stderr);
        return 2;
    }

#ifdef __x86_64__
    const char *name = "SSE2";
    double (*trial)(void) = trial_sse2;
    if (__builtin_cpu_supports("avx512f")) {
        name = "AVX-512";
        trial = trial_avx512;
    } else if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        name = "AVX2";
        trial = trial_avx2;
    }
#else
    const char *name = "NEON";
    double (*trial)(void) = trial_neon;
#endif

    printf("%s", name);
    double deadline = clock_seconds() + seconds;
    do {
        double start = clock_seconds(), operations = trial();
        printf(" %.2f", 1e-9 * operations / (clock_seconds() - start));
    } while (clock_seconds() < deadline);
    putchar('\n');
    return fflush(stdout) == 0 ? 0 : 1;
}
