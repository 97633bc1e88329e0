/* Measures one core's peak rate of f32 multiply-adds, with the widest vectors that it has.
 *
 * usage: fma_peak [SECONDS]. Prints the instruction set, then the GFLOP/s of each short trial. */
#include "runtime/base/clock.h"
#include "tools/inspect/report/fma_trial.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? strtod(argv[1], NULL) : 0.5;
    if (argc > 2 || !(seconds > 0)) {
        fputs("usage: fma_peak [SECONDS]\n", stderr);
        return 2;
    }

    fma_trial trial = widest_fma_trial();
    printf("%s", trial.name);
    int64_t first = host_nanoseconds();
    do {
        int64_t start = host_nanoseconds();
        double operations = trial.run(1 << 20);
        printf(" %.2f", operations / (double)(host_nanoseconds() - start));
    } while (1e-9 * (double)(host_nanoseconds() - first) < seconds);
    putchar('\n');
    return fflush(stdout) == 0 ? 0 : 1;
}
