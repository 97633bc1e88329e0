/* Custom operators that are Python functions. */
#ifndef WEIR_PYTHON_OPERATORS_H
#define WEIR_PYTHON_OPERATORS_H

#include "native.h"

bool add_operators(PyObject *module);

/* A tensor that takes over `view`, and leaves it empty. An operator may keep a run's input, so the
 * tensor itself must keep the memory in place. */
bool tensor_over_view(weir_dtype dtype, Py_buffer *view, weir_tensor **out_tensor);

/* Releases the views of those tensors that are gone. */
void release_spent_views(void);

#endif
