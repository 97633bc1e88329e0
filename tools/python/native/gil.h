/* How a thread that Python did not start enters it. */
#ifndef WEIR_PYTHON_GIL_H
#define WEIR_PYTHON_GIL_H

#include "native.h"

/* Once, as the module loads. */
bool watch_forks_and_exit(void);

/* As PyGILState_Ensure and PyGILState_Release. False if the interpreter is exiting. */
bool enter_python(PyGILState_STATE *out_state);
void leave_python(PyGILState_STATE state);

#endif
