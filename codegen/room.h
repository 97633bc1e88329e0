/* LLVM aborts when an allocation fails. So these ask first whether the process may grow, which
 * `ulimit -v`, `ulimit -d` or strict overcommit can forbid. */
#ifndef WEIR_CODEGEN_ROOM_H
#define WEIR_CODEGEN_ROOM_H

#include "runtime/base/status.h"

/* WEIR_OUT_OF_MEMORY unless there is room to compile a kernel. */
weir_status room_check(void);

/* As many of `wanted` as can compile at once, and at least 1. */
int room_thread_count(int wanted);

#endif
