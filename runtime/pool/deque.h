/* A Chase-Lev deque of tasks: its owner works at the bottom, and any thread steals from the top.
 *
 * The ring has a fixed size, and what does not fit waits in a list that only the owner reads. So
 * pushing never allocates or fails, and no thief can be left holding an old ring. */
#ifndef WEIR_RUNTIME_POOL_DEQUE_H
#define WEIR_RUNTIME_POOL_DEQUE_H

#include "runtime/pool/pool.h"

enum { DEQUE_RING = 256 };

/* Zeroed means empty. */
typedef struct deque {
    OWN_LINE atomic_word top;
    OWN_LINE atomic_word bottom;
    task *reserve;
    atomic_pointer ring[DEQUE_RING];
} deque;

/* For any thread: the oldest task in the ring, or NULL if it was empty. */
task *deque_steal(deque *d);

/* The rest are for the owner. */

void deque_push(deque *d, task *t);

/* The newest task in the ring, or NULL if it is empty. */
task *deque_pop(deque *d);

/* Puts a task at the front of the reserve. */
void deque_reserve(deque *d, task *t);

/* Moves what fits from the front of the reserve into the ring, and says whether anything moved. */
bool deque_refill(deque *d);

/* Covers the reserve too. */
bool deque_is_empty(const deque *d);

#endif
