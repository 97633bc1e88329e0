/* Does f32 arithmetic at one core's peak rate. */
#ifndef WEIR_TOOLS_INSPECT_REPORT_FMA_TRIAL_H
#define WEIR_TOOLS_INSPECT_REPORT_FMA_TRIAL_H

typedef struct fma_trial {
    const char *name;         /* of the instruction set */
    double (*run)(int steps); /* of a few cycles each; returns the operations that it did */
} fma_trial;

/* With the widest vectors that the host has. */
fma_trial widest_fma_trial(void);

#endif
