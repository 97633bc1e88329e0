/* Counts forks. */
#include "runtime/base/fork.h"

#include <pthread.h>

uint32_t fork_generation;

static void count_fork(void)
{
    fork_generation++;
}

AT_LOAD static void add_fork_handler(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}
