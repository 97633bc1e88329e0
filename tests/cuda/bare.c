/* Compiles and runs hand-written kernels. */
#include "tests/cuda/bare.h"

#include "codegen/cuda/nvrtc.h"
#include "runtime/devices.h"

#include <stdlib.h>

cu_stream bare_stream;
static cu_pool pool;

int bare_set_up(void **state)
{
    int count;
    cu_context context;
    assert_int_equal(cuda_set_up(state), 0);
    ASSERT_OK(driver_open(&count));
    ASSERT_CU(cuDevicePrimaryCtxRetain(&context, 0));
    ASSERT_CU(cuCtxPushCurrent(context));
    ASSERT_CU(cuMemPoolCreate(&pool, &(cu_pool_properties){.allocation_type = CU_ALLOCATION_PINNED,
                                                           .location_type = CU_LOCATION_DEVICE}));
    bare_stream = bare_stream_new();
    return 0;
}

cu_stream bare_stream_new(void)
{
    cu_stream stream;
    ASSERT_CU(cuStreamCreate(&stream, CU_NON_BLOCKING));
    return stream;
}

cu_function bare_compile(const char *body)
{
    char text[8192] = "#include \"weir_device.cuh\"\n"
                      "typedef struct { char *fault; u64 tag; char *buffers[2]; } test_arguments;\n"
                      "KERNEL(test, 256) {\n"
                      "const u32 *in = (const u32 *)arguments.buffers[0];\n"
                      "u32 *out = (u32 *)arguments.buffers[1], *shared = (u32 *)shared_memory();\n"
                      "u32 t = thread_index();\n";
    assert_true(strlen(text) + 2 * strlen(body) + 2 < sizeof text);
    char *end = text + strlen(text);
    for (; *body; body++)
        if ((*end++ = *body) == ';')
            *end++ = '\n';
    *end = '}';

    nvrtc compiler;
    nvrtc_image cubin = {0};
    uint32_t architectures[MAX_GPUS];
    size_t count;
    ASSERT_OK(cuda_architectures(architectures, &count));
    ASSERT_OK(nvrtc_open(&compiler));
    ASSERT_OK(nvrtc_compile(&compiler, text, architectures[0], &cubin, NULL));

    cu_module module;
    cu_function function;
    ASSERT_CU(cuModuleLoadData(&module, cubin.bytes));
    free(cubin.bytes);
    ASSERT_CU(cuModuleGetFunction(&function, module, "test"));
    return function;
}

cu_address bare_memory(const void *contents, size_t bytes)
{
    cu_address address;
    ASSERT_CU(cuMemAllocFromPoolAsync(&address, bytes, pool, bare_stream));
    if (contents)
        ASSERT_CU(cuMemcpyHtoDAsync(address, contents, bytes, bare_stream));
    ASSERT_CU(cuStreamSynchronize(bare_stream));
    return address;
}

cu_result bare_read(void *to, cu_address from, size_t bytes, cu_stream stream)
{
    cu_result result = driver.cuMemcpyDtoHAsync(to, from, bytes, stream);
    return result ? result : driver.cuStreamSynchronize(stream);
}

cu_result bare_launch(cu_function function, unsigned blocks, unsigned threads,
                      unsigned shared_bytes, cu_stream stream, cu_address in, cu_address out)
{
    bare_arguments arguments = {.in = in, .out = out};
    return driver.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream,
                                 (void *[]){&arguments}, NULL);
}
