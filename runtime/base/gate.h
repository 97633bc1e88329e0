/* Keeps a fork out of code whose locks and state the child could not reset. Any number of threads
 * may be inside at once. A fork's handlers close the gate, and then open or reset it. */
#ifndef WEIR_RUNTIME_BASE_GATE_H
#define WEIR_RUNTIME_BASE_GATE_H

#include "runtime/base/sync.h"

/* Zeroed is open and empty. */
typedef struct gate {
    atomic_word state;
    sync_event changed;
} gate;

/* Waits while the gate is closed. */
void gate_enter(gate *g);
/* The same, but after `nanoseconds` it enters anyway. */
void gate_enter_within(gate *g, int64_t nanoseconds);
void gate_leave(gate *g);

/* Lets no more threads in, and waits for those inside to leave, but for at most `nanoseconds`.
 * `own` is how many times the caller itself is inside. Several threads may close it at once. */
void gate_close(gate *g, uint32_t own, int64_t nanoseconds);
void gate_open(gate *g);

/* Opens it in the child of a fork, where the other threads are gone. */
void gate_reset(gate *g, uint32_t own);

#endif
