/* What a test can see of its own process, and how large it should be. */
#ifndef WEIR_TESTS_SYSTEM_HOST_H
#define WEIR_TESTS_SYSTEM_HOST_H

#include "tests/runtime/variables.h"

#include <weir/compile.h>
#include <weir/operator.h>

/* `small`, unless WEIR_TEST_FULL is set. */
int64_t sized(int64_t small, int64_t full);

/* Aborts unless the condition holds, so any thread or child may use it. */
#define REQUIRE(condition) \
    ((condition) ? (void)0 : fail_requirement(#condition, __FILE__, __LINE__))
_Noreturn void fail_requirement(const char *condition, const char *file, int line);

/* Compiles IR text that has no version line. `options` may be NULL. */
PRINTF_LIKE(2, 3) weir_program *compile_text(const weir_options *options, const char *format, ...);

/* Registers an operator of the domain "test" whose one output is like its input. */
void register_map(const char *name, weir_operator_function *compute);

/* The entries of a folder such as /proc/self/fd. */
int count_entries(const char *folder);

/* A number of /proc/self/status, such as "RssAnon". */
int64_t process_status(const char *name);

/* Like fork_with_alarm. The child may call exit: it has no buffered output, and is not blamed for
 * the memory of threads that it lacks. */
pid_t fork_to_exit(void);

/* Whether the child exited with 0. Otherwise it says how that ended. */
bool has_succeeded(pid_t child);

#endif
