/* What the stand-in NVRTC gives as a cubin or as PTX: one line, then the program's very text. */
#ifndef WEIR_TESTS_CUDA_STAND_IN_IMAGE_H
#define WEIR_TESTS_CUDA_STAND_IN_IMAGE_H

#define CUBIN_MARK "stand-in cubin for sm_"
#define PTX_MARK "stand-in PTX for sm_"

#endif
