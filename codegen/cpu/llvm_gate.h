/* Keeps fork and exit apart from LLVM, whose locks and static objects would not survive either. */
#ifndef WEIR_CODEGEN_CPU_LLVM_GATE_H
#define WEIR_CODEGEN_CPU_LLVM_GATE_H

#include "runtime/base/status.h"

/* Every call of LLVM lies between these two. A fork waits for whoever is there, so do not nest
 * them, run the host's code, wait for a thread, or compile more than one kernel.
 *
 * Entering fails only when the process is exiting, and LLVM is being destroyed. */
weir_status llvm_enter(void);
void llvm_leave(void);

#endif
