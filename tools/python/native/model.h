/* Compiling, for the files that make programs. */
#ifndef WEIR_PYTHON_MODEL_H
#define WEIR_PYTHON_MODEL_H

#include "native.h"

/* `settings` is a weir._program.Settings. The caller frees *out_options, even after a failure. */
bool make_options(PyObject *settings, weir_options **out_options);

bool add_models(PyObject *module);

#endif
