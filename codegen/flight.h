/* Lets the threads that ask for the same program at once share the work of one of them. */
#ifndef WEIR_CODEGEN_FLIGHT_H
#define WEIR_CODEGEN_FLIGHT_H

#include "runtime/base/status.h"

/* Calls make(context), unless another thread is doing so under the same name: then waits for that
 * one, and gives its program or its error. The caller releases *out_program. */
weir_status flight_share(const char *name,
                         weir_status (*make)(void *context, weir_program **out_program),
                         void *context, weir_program **out_program);

#endif
