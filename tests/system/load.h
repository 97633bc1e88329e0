/* A mixed load: short activities that use all of the library, and abort on a wrong result. They
 * share a pair of variables and the default pool, and write files in the current folder. */
#ifndef WEIR_TESTS_SYSTEM_LOAD_H
#define WEIR_TESTS_SYSTEM_LOAD_H

#include "tests/system/host.h"

typedef enum activity {
    LOAD_CALL,
    LOAD_MULTIPLY,
    LOAD_ENQUEUE,
    LOAD_CANCEL,
    LOAD_FAIL,
    LOAD_REFUSE, /* wrong tensors, and files that were cut short */
    LOAD_OPERATE,
    LOAD_CALL_BACK,
    LOAD_COMPILE,
    LOAD_CHECKPOINT,
    LOAD_SHARE,
    LOAD_VISIT, /* a thread that comes and goes, with a pool of its own */
    LOAD_FORK,  /* the child checks what it inherited, does some activities, and exits */
    LOAD_ACTIVITY_COUNT,
} activity;

void load_begin(void);

/* Any number of threads may, each with a seed of its own. */
void load_do(activity what, uint64_t *seed);

/* Checks that no update of the variables was lost, and frees everything. */
void load_end(void);

#endif
