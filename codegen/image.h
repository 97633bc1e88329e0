/* The compiler as it lies in the process: which build it is, and the memory that it can give up. */
#ifndef WEIR_CODEGEN_IMAGE_H
#define WEIR_CODEGEN_IMAGE_H

#include "runtime/base/status.h"

/* Each is in a program or library: the same one, if LLVM is linked statically. */
typedef enum { IMAGE_WEIR, IMAGE_LLVM, IMAGE_PART_COUNT } image_part;

/* The GNU build id, which is empty if the linker wrote none. */
const void *image_build_id(image_part part, size_t *out_size);

/* Fails unless every part has one. */
weir_status image_check_build_ids(void);

/* Unmaps the pages of LLVM's code, half of which even starting it touches. They stay in the
 * kernel's cache and come back when next used, so this is safe while other threads compile. */
void image_drop_code(void);

/* Also returns the free memory that compiling leaves in the middle of each thread's heap. */
void image_release_memory(void);

#endif
