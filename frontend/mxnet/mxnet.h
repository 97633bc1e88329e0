/* Imports an MXNet model: a symbol in JSON, and the `.params` file that goes with it. */
#ifndef WEIR_FRONTEND_MXNET_MXNET_H
#define WEIR_FRONTEND_MXNET_MXNET_H

#include "frontend/job.h"

/* Whether the bytes start as a JSON object does. No other kind of model does. */
bool mxnet_is_symbol(const void *bytes, size_t size);

/* Runs under arena_guard. */
void mxnet_import(import_job *job);

#endif
