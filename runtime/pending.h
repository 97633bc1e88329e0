/* Runs that stand for work outside any pool, such as writing a file. */
#ifndef WEIR_RUNTIME_PENDING_H
#define WEIR_RUNTIME_PENDING_H

#include "runtime/base/status.h"

/* The run has no outputs and two references: the user's, and one that pending_finish gives up. */
weir_status pending_create(weir_run **out_run);

void run_retain(weir_run *run);

bool pending_is_cancelled(const weir_run *run);

/* Ends the run with `status`, which it consumes, and calls its callback. */
void pending_finish(weir_run *run, weir_status status);

#endif
