/* Reads and writes the names of devices. */
#include "runtime/devices.h"

#include <string.h>

weir_status device_parse(const char *text, int *out_device)
{
    *out_device = !text ? DEVICE_ANY : strcmp(text, "cpu") == 0 ? DEVICE_CPU : DEVICE_CUDA;
    if (*out_device != DEVICE_CUDA || strcmp(text, "cuda") == 0)
        return NULL;
    for (int device = DEVICE_CUDA; device < DEVICE_CUDA + MAX_GPUS; device++) {
        *out_device = device;
        if (strcmp(text, device_name(device)) == 0)
            return NULL;
    }
    *out_device = DEVICE_ANY;
    return status_new(WEIR_INVALID_ARGUMENT,
                      "\"%.40s\" is not a device; use cpu, cuda, or cuda:0 to cuda:%d", text,
                      MAX_GPUS - 1);
}

#define TEN_NAMES(tens)                                                                       \
    "cuda:" tens "0", "cuda:" tens "1", "cuda:" tens "2", "cuda:" tens "3", "cuda:" tens "4", \
        "cuda:" tens "5", "cuda:" tens "6", "cuda:" tens "7", "cuda:" tens "8", "cuda:" tens "9"

const char *device_name(int device)
{
    static const char names[][8] = {TEN_NAMES(""),  TEN_NAMES("1"), TEN_NAMES("2"), TEN_NAMES("3"),
                                    TEN_NAMES("4"), TEN_NAMES("5"), TEN_NAMES("6")};
    _Static_assert(COUNT_OF(names) >= MAX_GPUS, "every GPU has a name");
    return device < DEVICE_CUDA ? "cpu" : names[device - DEVICE_CUDA];
}
