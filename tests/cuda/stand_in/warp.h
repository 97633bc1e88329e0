/* What a whole warp does at once. */
#ifndef WEIR_TESTS_CUDA_STAND_IN_WARP_H
#define WEIR_TESTS_CUDA_STAND_IN_WARP_H

#include "tests/cuda/stand_in/gpu.h"
#include "tests/cuda/stand_in/guarded.h"

#include <stdint.h>

enum { WARP_SIZE = 32 };

/* Fills in each lane's results. `present` has a bit for each lane that has not returned. Gives
 * NULL, or the reason why a GPU's behaviour would be undefined. */
const char *warp_perform(warp_operation operation, lane_words *lanes, uint32_t present,
                         span shared);

#endif
