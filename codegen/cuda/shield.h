/* Keeps NVRTC from the host's signal handlers and limits.
 *
 * While it parses, NVRTC has SIGINT and SIGTERM end the process, and afterwards it puts the old
 * handlers back without their flags. It also lifts the limit on the stack for a while, which two
 * threads at once can leave lifted. It has no option against either. */
#ifndef WEIR_CODEGEN_CUDA_SHIELD_H
#define WEIR_CODEGEN_CUDA_SHIELD_H

#include <stdbool.h>

/* Sends the calls of `signal` and `setrlimit` in a library from dlopen through filters. It may be
 * repeated. */
void shield_filter_library(void *library);

/* While a thread is shielded those calls do nothing. Any other thread's go through as before. */
void shield_thread(bool is_shielded);

#endif
