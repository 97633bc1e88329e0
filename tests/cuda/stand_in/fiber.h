/* Stacks that take turns on one thread. */
#ifndef WEIR_TESTS_CUDA_STAND_IN_FIBER_H
#define WEIR_TESTS_CUDA_STAND_IN_FIBER_H

#include <stddef.h>
#ifndef __x86_64__
#include <ucontext.h>
#endif

/* A zeroed one stands for the thread's own stack. */
typedef struct fiber {
#ifdef __x86_64__
    void *saved;
#else
    ucontext_t saved;
#endif
    const void *stack;
    size_t stack_bytes;
    struct fiber *next; /* for the caller's lists */
} fiber;

/* Makes `f` start in `entry` when it is next switched to, whatever it was doing. Its stack is made
 * once, and kept. `entry` begins with fiber_started, and never returns. */
void fiber_reset(fiber *f, void (*entry)(void));

void fiber_started(void);

/* Returns when some fiber switches back to `from`. */
void fiber_switch(fiber *from, fiber *to);

#endif
