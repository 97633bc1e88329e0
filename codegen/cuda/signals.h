/* Keeps NVRTC from the host's signal handlers.
 *
 * While it parses, NVRTC has SIGINT and SIGTERM end the process, and afterwards it puts the old
 * handlers back without their flags. It has no option against that. */
#ifndef WEIR_CODEGEN_CUDA_SIGNALS_H
#define WEIR_CODEGEN_CUDA_SIGNALS_H

#include <stdbool.h>

/* Sends the calls of `signal` in a library from dlopen through a filter. It may be repeated. */
void signals_filter_library(void *library);

/* While a thread is shielded its calls do nothing. Those of any other go through as before. */
void signals_shield(bool is_shielded);

#endif
