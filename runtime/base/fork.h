/* Tells what was made in this process from what it inherited. */
#ifndef WEIR_RUNTIME_BASE_FORK_H
#define WEIR_RUNTIME_BASE_FORK_H

#include <stdint.h>

/* Rises in the child of each fork, while that has one thread. */
extern __attribute__((visibility("hidden"))) uint32_t fork_generation;

/* Heads a function that registers fork handlers. It runs as the library is loaded, since a handler
 * that is registered during another thread's fork is left out of that fork. */
#define AT_LOAD __attribute__((constructor(102)))

/* A fork prepares in the reverse order, so this suits what is entered under the others' locks. */
#define FIRST_AT_LOAD __attribute__((constructor(101)))

#endif
