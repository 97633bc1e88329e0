/* Threads behind a barrier. */
#include "tests/runtime/threads.h"

#include "tests/runtime/test.h"

#include <pthread.h>

typedef struct {
    pthread_t id;
    pthread_barrier_t *start;
    int (*body)(void *context, int number);
    void *context;
    int number, result;
} test_thread;

static void *run_body(void *argument)
{
    test_thread *t = argument;
    pthread_barrier_wait(t->start);
    t->result = t->body(t->context, t->number);
    return NULL;
}

int threads_run(int count, int (*body)(void *context, int number), void *context)
{
    test_thread threads[128];
    assert_in_range(count, 1, COUNT_OF(threads));
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, (unsigned)count);
    for (int i = 0; i < count; i++) {
        threads[i] = (test_thread){.start = &start, .body = body, .context = context, .number = i};
        assert_int_equal(pthread_create(&threads[i].id, NULL, run_body, &threads[i]), 0);
    }
    int sum = 0;
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i].id, NULL);
        sum += threads[i].result;
    }
    pthread_barrier_destroy(&start);
    return sum;
}
