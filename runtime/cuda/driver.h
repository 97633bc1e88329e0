/* All of the CUDA driver that Weir uses, declared here so that building needs no toolkit. The
 * library is libcuda.so.1, or $WEIR_CUDA_DRIVER, of CUDA 12.0 or later. */
#ifndef WEIR_RUNTIME_CUDA_DRIVER_H
#define WEIR_RUNTIME_CUDA_DRIVER_H

#include "runtime/base/status.h"

typedef int cu_result;
typedef unsigned long long cu_address;
typedef struct CUctx_st *cu_context;
typedef struct CUmod_st *cu_module;
typedef struct CUfunc_st *cu_function;
typedef struct CUstream_st *cu_stream;
typedef struct CUevent_st *cu_event;
typedef struct CUmemPoolHandle_st *cu_pool;
typedef struct CUgraph_st *cu_graph;
typedef struct CUgraphNode_st *cu_node;
typedef struct CUgraphExec_st *cu_graph_exec;
typedef void cu_callback(cu_stream stream, cu_result result, void *context);

/* cuda.h's values, under shorter names. */
enum {
    CU_OUT_OF_MEMORY = 2, /* results */
    CU_NOT_INITIALIZED = 3,
    CU_NO_DEVICE = 100,
    CU_CAPABILITY_MAJOR = 75, /* attributes of a device */
    CU_CAPABILITY_MINOR = 76,
    CU_HAS_MEMORY_POOLS = 115,
    CU_MAX_DYNAMIC_SHARED_BYTES = 8, /* of a function */
    CU_RELEASE_THRESHOLD = 4,        /* of a pool: a uint64_t */
    CU_ALLOCATION_PINNED = 1,
    CU_LOCATION_DEVICE = 1,
    CU_NON_BLOCKING = 1,    /* a stream that does not wait for the legacy one, which is NULL */
    CU_WITHOUT_TIMING = 2,  /* an event */
    CU_CAPTURE_RELAXED = 2, /* a thread whose calls do not disturb the captures of others */
};

/* CUmemPoolProps */
typedef struct cu_pool_properties {
    int allocation_type, handle_types, location_type, location_id;
    void *security;
    unsigned char reserved[64];
} cu_pool_properties;

/* CUDA_KERNEL_NODE_PARAMS_v2 */
typedef struct cu_kernel_node {
    cu_function function;
    unsigned grid[3], block[3], shared_bytes;
    void **parameters, **extra;
    void *kernel;
    cu_context context;
} cu_kernel_node;

/* X(name, what its exported symbol adds, parameters). Each returns a cu_result. */
/* clang-format off */
#define CUDA_DRIVER_FUNCTIONS(X)                                                                   \
    X(cuInit, , (unsigned flags))                                                                  \
    X(cuGetErrorString, , (cu_result result, const char **out_text))                               \
    X(cuDeviceGetCount, , (int *out_count))                                                        \
    X(cuDeviceGet, , (int *out_device, int ordinal))                                               \
    X(cuDeviceGetAttribute, , (int *out_value, int attribute, int device))                         \
    X(cuDeviceTotalMem, _v2, (size_t *out_bytes, int device))                                      \
    X(cuDevicePrimaryCtxRetain, , (cu_context *out_context, int device))                           \
    X(cuCtxPushCurrent, _v2, (cu_context context))                                                 \
    X(cuCtxPopCurrent, _v2, (cu_context *out_context))                                             \
    X(cuThreadExchangeStreamCaptureMode, , (int *mode))                                            \
    X(cuModuleLoadData, , (cu_module *out_module, const void *image))                              \
    X(cuModuleUnload, , (cu_module module))                                                        \
    X(cuModuleGetFunction, , (cu_function *out_function, cu_module module, const char *name))      \
    X(cuFuncSetAttribute, , (cu_function function, int attribute, int value))                      \
    X(cuMemPoolCreate, , (cu_pool *out_pool, const cu_pool_properties *properties))                \
    X(cuMemPoolSetAttribute, , (cu_pool pool, int attribute, void *value))                         \
    X(cuMemAllocFromPoolAsync, , (cu_address *out, size_t bytes, cu_pool pool, cu_stream stream))  \
    X(cuMemFreeAsync, , (cu_address address, cu_stream stream))                                    \
    X(cuMemHostAlloc, , (void **out_memory, size_t bytes, unsigned flags))                         \
    X(cuMemcpyHtoDAsync, _v2, (cu_address to, const void *from, size_t bytes, cu_stream stream))   \
    X(cuMemcpyDtoHAsync, _v2, (void *to, cu_address from, size_t bytes, cu_stream stream))         \
    X(cuMemcpyDtoDAsync, _v2, (cu_address to, cu_address from, size_t bytes, cu_stream stream))    \
    X(cuMemcpyPeerAsync, , (cu_address to, cu_context to_context, cu_address from,                 \
                            cu_context from_context, size_t bytes, cu_stream stream))              \
    X(cuMemsetD8Async, , (cu_address to, unsigned char value, size_t bytes, cu_stream stream))     \
    X(cuStreamCreate, , (cu_stream *out_stream, unsigned flags))                                   \
    X(cuStreamGetFlags, , (cu_stream stream, unsigned *out_flags))                                 \
    X(cuStreamSynchronize, , (cu_stream stream))                                                   \
    X(cuStreamWaitEvent, , (cu_stream stream, cu_event event, unsigned flags))                     \
    X(cuStreamAddCallback, , (cu_stream stream, cu_callback *call, void *context, unsigned flags)) \
    X(cuEventCreate, , (cu_event *out_event, unsigned flags))                                      \
    X(cuEventDestroy, _v2, (cu_event event))                                                       \
    X(cuEventRecord, , (cu_event event, cu_stream stream))                                         \
    X(cuEventElapsedTime, , (float *out_milliseconds, cu_event start, cu_event end))               \
    X(cuLaunchKernel, , (cu_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,  \
                         unsigned block_x, unsigned block_y, unsigned block_z,                     \
                         unsigned shared_bytes, cu_stream stream, void **parameters,               \
                         void **extra))                                                            \
    X(cuGraphCreate, , (cu_graph *out_graph, unsigned flags))                                      \
    X(cuGraphDestroy, , (cu_graph graph))                                                          \
    X(cuGraphAddKernelNode, _v2, (cu_node *out_node, cu_graph graph, const cu_node *predecessors,  \
                                  size_t predecessor_count, const cu_kernel_node *kernel))         \
    X(cuGraphInstantiateWithFlags, , (cu_graph_exec *out, cu_graph graph,                          \
                                      unsigned long long flags))                                   \
    X(cuGraphExecKernelNodeSetParams, _v2, (cu_graph_exec exec, cu_node node,                      \
                                            const cu_kernel_node *kernel))                         \
    X(cuGraphExecDestroy, , (cu_graph_exec exec))                                                  \
    X(cuGraphLaunch, , (cu_graph_exec exec, cu_stream stream))
/* clang-format on */

typedef struct cuda_driver {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define DECLARE_MEMBER(name, version, parameters) cu_result(*name) parameters;
    CUDA_DRIVER_FUNCTIONS(DECLARE_MEMBER)
#undef DECLARE_MEMBER
} cuda_driver;

/* Filled in once driver_open has succeeded. */
extern __attribute__((visibility("hidden"))) cuda_driver driver;

/* Opens and starts the driver unless that is done, and counts the GPUs: 1 to MAX_GPUS. */
weir_status driver_open(int *out_gpu_count);

/* Whether this is a forked child of a process that had started it. No call may then be made. */
bool driver_is_lost(void);
weir_status driver_loss(void);

/* NULL for a result of 0, and otherwise "CUDA cannot <action>: <the driver's words>". */
weir_status driver_check(cu_result result, const char *action);

#endif
