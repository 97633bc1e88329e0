/* The right answers for the program in tests/runtime/stored/, worked out by hand. */
#ifndef WEIR_TESTS_RUNTIME_STORED_H
#define WEIR_TESTS_RUNTIME_STORED_H

#include <weir/runtime.h>

/* Runs it down each of its paths, failures included, and releases it. */
void stored_check_version1(weir_program *program);

#endif
