/* Names the places where tensors live and programs run. */
#ifndef WEIR_RUNTIME_DEVICES_H
#define WEIR_RUNTIME_DEVICES_H

#include "runtime/base/status.h"

/* A device is an int: one of these, or DEVICE_CUDA plus a GPU's ordinal. */
enum {
    DEVICE_ANY, /* for a loader: the first GPU if it runs a variant, and otherwise the CPU */
    DEVICE_CPU,
    DEVICE_CUDA,
};

enum { MAX_GPUS = 64 };

/* Reads "cpu", "cuda" or "cuda:N", whether or not that is present. NULL is DEVICE_ANY. */
weir_status device_parse(const char *text, int *out_device);

/* "cpu" or "cuda:N", which lasts for ever. */
const char *device_name(int device);

/* That of each GPU present, by ordinal, such as 90 for sm_90. Fails if there is none. */
weir_status cuda_architectures(uint32_t out_architectures[MAX_GPUS], size_t *out_count);

#endif
