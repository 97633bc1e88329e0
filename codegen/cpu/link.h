/* Links kernel objects into an image, so that the runtime has nothing to relocate. */
#ifndef WEIR_CODEGEN_CPU_LINK_H
#define WEIR_CODEGEN_CPU_LINK_H

#include "codegen/cpu/machine_code.h"

/* Appends the one function of an object from llvm_compile, with its literals, as the next kernel.
 * Allocates from the arena of the image's bytes. */
weir_status link_kernel(code_image *image, const char *name, const void *object);

#endif
