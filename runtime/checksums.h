/* Checks the blocks of an executable that a load uses, and no others. */
#ifndef WEIR_RUNTIME_CHECKSUMS_H
#define WEIR_RUNTIME_CHECKSUMS_H

#include "runtime/base/status.h"

typedef struct checksums {
    const char *bytes;
    uint64_t body_size;
    uint8_t *states; /* one for each block */
} checksums;

/* `bytes` must hold format_sealed_size(body_size) bytes. The caller closes *out_sums. */
weir_status checksums_open(const void *bytes, uint64_t body_size, checksums *out_sums);
void checksums_close(checksums *sums);

/* Asks for a span of the body to be checked. */
void checksums_want(checksums *sums, uint64_t offset, uint64_t size);

/* Checks the blocks that are wanted and were not checked before, on several threads if they are
 * many. It leaves their pages mapped, so that the first run does not fault on them. */
weir_status checksums_check(checksums *sums);

#endif
