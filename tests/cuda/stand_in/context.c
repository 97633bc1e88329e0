/* Devices and their contexts. $WEIR_STAND_IN_DEVICES lists their architectures: "80,90" unless it
 * is set. */
#include "tests/cuda/stand_in/state.h"
#include "tests/cuda/stand_in/stream.h"

#include <stdlib.h>

enum { MAX_DEPTH = 16 };

static _Thread_local cu_context stack[MAX_DEPTH];
static _Thread_local int depth, capture_mode;

cu_context current_context(void)
{
    return depth ? stack[depth - 1] : NULL;
}

cu_result cuInit(unsigned flags)
{
    ENTER(cuInit, NEEDS_NOTHING);
    if (flags)
        return violation(INVALID_VALUE, "the flags must be 0");
    if (state.device_count)
        return 0;
    const char *list = getenv("WEIR_STAND_IN_DEVICES");
    for (list = list ? list : "80,90"; state.device_count < MAX_DEVICES; state.device_count++) {
        char *end;
        int architecture = (int)strtol(list, &end, 10);
        if (end == list)
            break;
        state.devices[state.device_count] =
            (struct CUctx_st){.ordinal = state.device_count, .architecture = architecture};
        list = end + (*end == ',');
    }
    if (!state.device_count)
        return CU_NO_DEVICE;
    streams_start();
    return 0;
}

cu_result cuGetErrorString(cu_result result, const char **out_text)
{
    static const char *const texts[] = {
        [0] = "no error",
        [INVALID_VALUE] = "invalid argument",
        [CU_OUT_OF_MEMORY] = "out of memory",
        [CU_NOT_INITIALIZED] = "initialization error",
        [CU_NO_DEVICE] = "no CUDA-capable device is detected",
        [INVALID_DEVICE] = "invalid device ordinal",
        [INVALID_IMAGE] = "device kernel image is invalid",
        [INVALID_CONTEXT] = "invalid device context",
        [NO_BINARY_FOR_GPU] = "no kernel image is available for execution on the device",
        [INVALID_HANDLE] = "invalid resource handle",
        [NOT_FOUND] = "named symbol not found",
        [NOT_READY] = "device not ready",
        [ILLEGAL_ADDRESS] = "an illegal memory access was encountered",
        [LAUNCH_FAILED] = "unspecified launch failure",
        [NOT_PERMITTED] = "operation not permitted",
    };
    ENTER(cuGetErrorString, NEEDS_NOTHING);
    *out_text = (size_t)result < sizeof texts / sizeof *texts ? texts[result] : NULL;
    return *out_text ? 0 : INVALID_VALUE;
}

static cu_result check_device(int device)
{
    return device >= 0 && device < state.device_count ? 0 : INVALID_DEVICE;
}

cu_result cuDeviceGetCount(int *out_count)
{
    ENTER(cuDeviceGetCount, NEEDS_INIT);
    *out_count = state.device_count;
    return 0;
}

cu_result cuDeviceGet(int *out_device, int ordinal)
{
    ENTER(cuDeviceGet, NEEDS_INIT);
    *out_device = ordinal;
    return check_device(ordinal);
}

cu_result cuDeviceGetAttribute(int *out_value, int attribute, int device)
{
    ENTER(cuDeviceGetAttribute, NEEDS_INIT);
    CHECK(check_device(device));
    if (attribute == CU_CAPABILITY_MAJOR)
        *out_value = state.devices[device].architecture / 10;
    else if (attribute == CU_CAPABILITY_MINOR)
        *out_value = state.devices[device].architecture % 10;
    else if (attribute == CU_HAS_MEMORY_POOLS)
        *out_value = 1;
    else
        return INVALID_VALUE;
    return 0;
}

cu_result cuDeviceTotalMem(size_t *out_bytes, int device)
{
    ENTER(cuDeviceTotalMem, NEEDS_INIT);
    *out_bytes = state.memory_limit;
    return check_device(device);
}

cu_result cuDevicePrimaryCtxRetain(cu_context *out_context, int device)
{
    ENTER(cuDevicePrimaryCtxRetain, NEEDS_INIT);
    CHECK(check_device(device));
    *out_context = &state.devices[device];
    return 0;
}

cu_result cuCtxPushCurrent(cu_context context)
{
    ENTER(cuCtxPushCurrent, NEEDS_INIT);
    if (!context)
        return violation(INVALID_CONTEXT, "the context is null");
    if (depth == MAX_DEPTH)
        return violation(INVALID_VALUE, "%d contexts are pushed and not popped", depth);
    stack[depth++] = context;
    return 0;
}

cu_result cuCtxPopCurrent(cu_context *out_context)
{
    ENTER(cuCtxPopCurrent, NEEDS_INIT);
    if (!depth)
        return violation(INVALID_CONTEXT, "the thread has no current context");
    if (out_context)
        *out_context = current_context();
    depth--;
    return 0;
}

cu_result cuThreadExchangeStreamCaptureMode(int *mode)
{
    ENTER(cuThreadExchangeStreamCaptureMode, NEEDS_INIT);
    if (*mode < 0 || *mode > CU_CAPTURE_RELAXED)
        return violation(INVALID_VALUE, "there is no mode %d", *mode);
    int old = capture_mode;
    capture_mode = *mode;
    *mode = old;
    return 0;
}
