/* Lets groups share one kernel when their code is equal, or differs only in some sizes.
 *
 * Layers of one kind differ in little but their channel counts. Passing those as dims costs a
 * kernel next to nothing, and leaves LLVM a fraction of the work. */
#ifndef WEIR_CODEGEN_SHARE_H
#define WEIR_CODEGEN_SHARE_H

#include "ir/kernel.h"
#include "passes/task.h"

typedef VEC(kir_kernel) kernel_list;

/* Start one as {.arena = a}. */
typedef struct kernel_set {
    arena *arena;
    VEC(struct kernel_family *) families;
    map by_shape;
    VEC(const struct kernel_version *) versions; /* one for each kernel added */
} kernel_set;

/* Copies what it needs of `kernel`, which takes `dim_count` dims. */
void kernel_set_add(kernel_set *set, const kir_kernel *kernel, size_t dim_count);

/* Adds the same again as the kernel that was added at `index`. */
void kernel_set_repeat(kernel_set *set, size_t index);

/* Returns the kernels to compile. Task i, which goes with the i-th kernel added, gets the number of
 * its kernel, and any sizes that have become dims. */
kernel_list kernel_set_finish(const kernel_set *set, const ir_graph *g, task *tasks);

#endif
