/* Exchanges tensors with other libraries through DLPack, without copies. */
#include "runtime/base/dtype.h"
#include "runtime/cuda/hooks.h"
#include "runtime/tensor.h"

#include <dlpack/dlpack.h>
#include <inttypes.h>
#include <stdlib.h>

/* kDLBool and kDLFloat8_*, which older headers lack */
enum { BOOL_CODE = 6 };
enum { E4M3FN_CODE = 10, E4M3FNUZ_CODE, E5M2_CODE, E5M2FNUZ_CODE, E8M0_CODE };

static const struct {
    weir_dtype dtype;
    uint8_t code;
} types[] = {
    {WEIR_F16, kDLFloat},
    {WEIR_F32, kDLFloat},
    {WEIR_F64, kDLFloat},
    {WEIR_BF16, kDLBfloat},
    {WEIR_I8, kDLInt},
    {WEIR_I16, kDLInt},
    {WEIR_I32, kDLInt},
    {WEIR_I64, kDLInt},
    {WEIR_U8, kDLUInt},
    {WEIR_U16, kDLUInt},
    {WEIR_U32, kDLUInt},
    {WEIR_U64, kDLUInt},
    {WEIR_BOOL, BOOL_CODE},
    {WEIR_F8E4M3FN, E4M3FN_CODE},
    {WEIR_F8E4M3FNUZ, E4M3FNUZ_CODE},
    {WEIR_F8E5M2, E5M2_CODE},
    {WEIR_F8E5M2FNUZ, E5M2FNUZ_CODE},
    {WEIR_F8E8M0, E8M0_CODE},
};

/* ---- In ----------------------------------------------------------------------------------- */

static weir_status find_dtype(DLDataType type, weir_dtype *out_dtype)
{
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        *out_dtype = types[i].dtype;
        if (type.code == types[i].code && type.bits == 8 * dtype_size(*out_dtype) &&
            type.lanes == 1)
            return NULL;
    }
    return status_new(WEIR_UNSUPPORTED,
                      "Weir has no element type for DLPack's code %u with %u bits and %u lane%s",
                      type.code, type.bits, type.lanes, type.lanes == 1 ? "" : "s");
}

/* A stride that is never taken, on an axis of size 1 or in an empty tensor, may be anything. */
static weir_status check_dense(const weir_tensor *tensor, const int64_t *strides)
{
    if (!strides || tensor->byte_count == 0)
        return NULL;
    int64_t dense = 1;
    for (int axis = tensor->rank; axis-- > 0; dense *= tensor->dims[axis])
        if (tensor->dims[axis] != 1 && strides[axis] != dense)
            return status_new(WEIR_UNSUPPORTED,
                              "the DLPack tensor is not dense and row-major: axis %d has stride "
                              "%" PRId64 ", not %" PRId64 "; make a contiguous copy",
                              axis, strides[axis], dense);
    return NULL;
}

static void delete_source(void *context)
{
    DLManagedTensor *source = context;
    if (source->deleter)
        source->deleter(source);
}

weir_status weir_tensor_from_dlpack(DLManagedTensor *source, weir_tensor **out_tensor)
{
    return weir_tensor_from_dlpack_stream(source, NULL, out_tensor);
}

weir_status weir_tensor_from_dlpack_stream(DLManagedTensor *source, void *stream,
                                           weir_tensor **out_tensor)
{
    *out_tensor = NULL;
    if (!source)
        return status_new(WEIR_INVALID_ARGUMENT, "the DLPack tensor is NULL");
    const DLTensor *t = &source->dl_tensor;
    DLDeviceType device = t->device.device_type;
    bool is_on_gpu = device == kDLCUDA || device == kDLCUDAManaged;
    if (is_on_gpu && (t->device.device_id < 0 || t->device.device_id >= MAX_GPUS))
        return status_new(WEIR_UNSUPPORTED, "the DLPack tensor is on GPU %d; the limit is %d",
                          (int)t->device.device_id, MAX_GPUS - 1);
    if (!is_on_gpu && device != kDLCPU && device != kDLCUDAHost && device != kDLROCMHost)
        return status_new(WEIR_UNSUPPORTED,
                          "the DLPack tensor is on device type %d; copy it to the CPU",
                          (int)device);
    weir_dtype dtype;
    TRY(find_dtype(t->dtype, &dtype));

    weir_tensor *tensor;
    void *data = t->data ? (char *)t->data + t->byte_offset : NULL;
    TRY(weir_tensor_wrap(dtype, t->ndim, t->shape, data, &tensor));
    weir_status status = check_dense(tensor, t->strides);
    if (!status && is_on_gpu)
        status = cuda_tensor_receive(tensor, DEVICE_CUDA + t->device.device_id, stream);
    if (status) {
        weir_tensor_release(tensor);
        return status;
    }
    tensor->release = delete_source;
    tensor->context = source;
    *out_tensor = tensor;
    return NULL;
}

/* ---- Out ---------------------------------------------------------------------------------- */

typedef struct exported {
    DLManagedTensor managed; /* first, so that freeing it frees the whole */
    int64_t shape[WEIR_MAX_RANK], strides[WEIR_MAX_RANK];
    void *stream;
} exported;

static void delete_exported(DLManagedTensor *managed)
{
    weir_tensor *tensor = managed->manager_ctx;
    if (tensor->device != DEVICE_CPU)
        cuda_tensor_take_back(tensor, ((exported *)managed)->stream);
    weir_tensor_release(tensor);
    free(managed);
}

static DLDataType describe_dtype(weir_dtype dtype)
{
    size_t i = 0;
    while (i + 1 < COUNT_OF(types) && types[i].dtype != dtype)
        i++;
    return (DLDataType){types[i].code, (uint8_t)(8 * dtype_size(dtype)), 1};
}

weir_status weir_tensor_to_dlpack(weir_tensor *tensor, DLManagedTensor **out_managed)
{
    return weir_tensor_to_dlpack_stream(tensor, NULL, out_managed);
}

weir_status weir_tensor_to_dlpack_stream(weir_tensor *tensor, void *stream,
                                         DLManagedTensor **out_managed)
{
    *out_managed = NULL;
    if (!tensor)
        return status_new(WEIR_INVALID_ARGUMENT, "the tensor is NULL");
    if (dtype_bits(tensor->dtype) < 8)
        return status_new(WEIR_UNSUPPORTED, "DLPack packs %s, of which Weir has one in a byte",
                          weir_dtype_name(tensor->dtype));
    DLDevice device = {kDLCPU, 0};
    if (tensor->device != DEVICE_CPU) {
        device = (DLDevice){kDLCUDA, tensor->device - DEVICE_CUDA};
        TRY(cuda_tensor_lend(tensor, &stream));
    }
    exported *e = malloc(sizeof *e);
    if (!e)
        return status_out_of_memory();
    e->stream = stream;

    /* The other sizes of an empty tensor may be too large to multiply. */
    int64_t stride = 1;
    for (int axis = tensor->rank; axis-- > 0;) {
        e->shape[axis] = tensor->dims[axis];
        e->strides[axis] = stride;
        stride *= tensor->byte_count ? tensor->dims[axis] : 1;
    }
    weir_tensor_retain(tensor);
    e->managed = (DLManagedTensor){.dl_tensor = {.data = tensor->byte_count ? tensor->data : NULL,
                                                 .device = device,
                                                 .ndim = tensor->rank,
                                                 .dtype = describe_dtype(tensor->dtype),
                                                 .shape = e->shape,
                                                 .strides = e->strides},
                                   .manager_ctx = tensor,
                                   .deleter = delete_exported};
    *out_managed = &e->managed;
    return NULL;
}
