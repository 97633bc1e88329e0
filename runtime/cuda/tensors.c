/* Copies tensors between devices, and orders their memory against other libraries' streams. */
#include "runtime/cuda/internal.h"

#include <string.h>

weir_status tensor_await(const lane *l, const weir_tensor *tensor)
{
    return tensor->arrival ? driver_check(driver.cuStreamWaitEvent(l->stream, tensor->arrival, 0),
                                          "wait for a tensor")
                           : NULL;
}

/* ---- Copies ------------------------------------------------------------------------------- */

typedef struct {
    const weir_tensor *from;
    weir_tensor *to;
    bool is_download;
} copying;

static weir_status copy_tensor(lane *l, void *context)
{
    copying *c = context;
    const weir_tensor *from = c->from;
    TRY(tensor_create_on(c->is_download ? NULL : l, from->dtype, from->rank, from->dims, &c->to));
    TRY(tensor_await(l, from));
    if (!c->is_download && from->device != DEVICE_CPU)
        return gpu_copy(l, c->to->data, c->to->device, from->data, from->device, from->byte_count);
    return lane_transfer_all(l, (transfer){.host = c->is_download ? c->to->data : from->data,
                                           .device = c->is_download ? from->data : c->to->data,
                                           .bytes = from->byte_count,
                                           .is_download = c->is_download});
}

static weir_status copy_to(const weir_tensor *tensor, int device, weir_tensor **out_tensor)
{
    copying c = {.from = tensor, .is_download = device == DEVICE_CPU};
    if (c.is_download && tensor->device == DEVICE_CPU) {
        TRY(weir_tensor_create(tensor->dtype, tensor->rank, tensor->dims, out_tensor));
        memcpy((*out_tensor)->data, tensor->data, tensor->byte_count);
        return NULL;
    }
    gpu *g;
    TRY(gpu_open(c.is_download ? tensor->device : device, &g));
    weir_status status = lane_do(g, copy_tensor, &c);
    if (status)
        weir_tensor_release(c.to);
    else
        *out_tensor = c.to;
    return status;
}

weir_status tensor_to_device(const weir_tensor *tensor, int device, weir_tensor **out_tensor)
{
    *out_tensor = NULL;
    if (device != tensor->device && device != DEVICE_ANY)
        return copy_to(tensor, device, out_tensor);
    weir_tensor_retain(*out_tensor = (weir_tensor *)tensor);
    return NULL;
}

weir_status weir_tensor_copy_to(const weir_tensor *tensor, const char *device,
                                weir_tensor **out_tensor)
{
    *out_tensor = NULL;
    if (!tensor || !device)
        return status_new(WEIR_INVALID_ARGUMENT, "the %s is NULL", tensor ? "device" : "tensor");
    int number;
    TRY(device_parse(device, &number));
    return copy_to(tensor, number, out_tensor);
}

/* ---- Hand-over ---------------------------------------------------------------------------- */

static cu_result mark(cu_stream stream, cu_event *out_event)
{
    cu_event event = NULL;
    cu_result result = driver.cuEventCreate(&event, CU_WITHOUT_TIMING);
    if (!result && (result = driver.cuEventRecord(event, stream)))
        driver.cuEventDestroy(event);
    *out_event = result ? NULL : event;
    return result;
}

weir_status cuda_tensor_receive(weir_tensor *tensor, int device, void *stream)
{
    gpu *g;
    gpu_visit visit;
    TRY(gpu_open(device, &g));
    TRY(gpu_enter(g, &visit));
    tensor->device = device;
    cu_result result = mark(stream, &tensor->arrival);
    gpu_leave(visit);
    return driver_check(result, "follow the stream of a DLPack tensor");
}

void cuda_tensor_forget(const weir_tensor *tensor)
{
    gpu_visit visit;
    if (gpu_try_enter(gpu_of(tensor->device), &visit)) {
        driver.cuEventDestroy(tensor->arrival);
        gpu_leave(visit);
    }
}

/* The legacy stream follows every blocking one, and is there when this thread or stream is not. */
weir_status cuda_tensor_lend(weir_tensor *tensor, void **stream)
{
    gpu_visit visit;
    TRY(gpu_enter(gpu_of(tensor->device), &visit));
    unsigned flags = 0;
    cu_result result = driver.cuStreamGetFlags(*stream, &flags);
    if (!result && tensor->arrival)
        result = driver.cuStreamWaitEvent(*stream, tensor->arrival, 0);
    gpu_leave(visit);
    if (!(flags & CU_NON_BLOCKING))
        *stream = NULL;
    sync_store(&tensor->was_lent, true);
    return driver_check(result, "hand a tensor to a stream");
}

/* A tensor that was lent is never recycled, only freed, which follows this on the same stream. */
void cuda_tensor_take_back(const weir_tensor *tensor, void *stream)
{
    const gpu *g = gpu_of(tensor->device);
    gpu_visit visit;
    if (!tensor->storage.bytes || !gpu_try_enter(g, &visit))
        return;
    cu_event event;
    if (!mark(stream, &event)) {
        driver.cuStreamWaitEvent(g->disposal, event, 0);
        driver.cuEventDestroy(event);
    }
    gpu_leave(visit);
}
