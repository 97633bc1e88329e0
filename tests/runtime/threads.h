/* Runs one function on many threads. cmocka is not thread-safe, so they count their mistakes. */
#ifndef WEIR_TESTS_RUNTIME_THREADS_H
#define WEIR_TESTS_RUNTIME_THREADS_H

/* Starts them all at the same moment, joins them, and returns the sum of their results. */
int threads_run(int count, int (*body)(void *context, int number), void *context);

#endif
