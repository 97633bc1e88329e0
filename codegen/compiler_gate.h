/* Keeps fork and exit apart from LLVM and NVRTC, whose locks and static objects would not survive
 * either. */
#ifndef WEIR_CODEGEN_COMPILER_GATE_H
#define WEIR_CODEGEN_COMPILER_GATE_H

#include "runtime/base/status.h"

/* Every call of either lies between these two. A fork waits for whoever is there, so do not nest
 * them, run the host's code, wait for a thread, or compile more than one kernel or module.
 *
 * Entering fails only when the process is exiting, and a compiler is being destroyed. */
weir_status compiler_enter(void);
void compiler_leave(void);

/* Says, from inside, that a shared library has been opened, whose destructors will run at exit. */
void compiler_note_library(void);

#endif
