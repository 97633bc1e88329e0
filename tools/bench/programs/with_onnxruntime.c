/* engine.h for ONNX Runtime's C library. */
#include "engine.h"
#include "stream.h"

/* Debian does not have this header, and the linter reads every file. */
#if __has_include(<onnxruntime_c_api.h>)
#include <onnxruntime_c_api.h>

static const OrtApi *ort;

static void check(OrtStatus *status)
{
    if (status)
        fail(ort->GetErrorMessage(status));
}

static OrtSession *load(const char *path, int threads)
{
    OrtEnv *environment;
    OrtSessionOptions *options;
    OrtSession *made;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "", &environment));
    check(ort->CreateSessionOptions(&options));
    check(ort->SetIntraOpNumThreads(options, threads));
    check(ort->CreateSession(environment, path, options, &made));
    return made;
}

static void write_value(OrtValue *value)
{
    OrtTensorTypeAndShapeInfo *info;
    ONNXTensorElementDataType dtype;
    size_t rank, byte_count;
    void *elements;
    check(ort->GetTensorTypeAndShape(value, &info));
    check(ort->GetTensorElementType(info, &dtype));
    check(ort->GetDimensionsCount(info, &rank));
    check(ort->GetTensorSizeInBytes(value, &byte_count));
    check(ort->GetTensorMutableData(value, &elements));
    tensor_header h = {dtype, (int64_t)byte_count, (int64_t)rank, {0}};
    check(ort->GetDimensions(info, h.dims, MAX_RANK));
    write_tensor(&h, elements);
}

static OrtSession *session;
static char *input_names[MAX_TENSORS], *output_names[MAX_TENSORS];
static OrtValue *inputs[MAX_TENSORS];
static size_t input_count, output_count;

void engine_load(const char *path, int thread_count)
{
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    if (!ort)
        fail("the library is too old");
    session = load(path, thread_count);

    OrtAllocator *allocator;
    OrtMemoryInfo *memory;
    check(ort->GetAllocatorWithDefaultOptions(&allocator));
    check(ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
    check(ort->SessionGetOutputCount(session, &output_count));
    if (output_count > MAX_TENSORS)
        fail("the model has too many outputs");

    tensor_header h;
    for (void *elements; input_count < MAX_TENSORS && (elements = read_tensor(&h)); input_count++) {
        check(ort->SessionGetInputName(session, input_count, allocator, &input_names[input_count]));
        check(ort->CreateTensorWithDataAsOrtValue(
            memory, elements, (size_t)h.byte_count, h.dims, (size_t)h.rank,
            (ONNXTensorElementDataType)h.dtype, &inputs[input_count]));
    }
    for (size_t i = 0; i < output_count; i++)
        check(ort->SessionGetOutputName(session, i, allocator, &output_names[i]));
}

void engine_run(bool writes)
{
    OrtValue *outputs[MAX_TENSORS];
    for (size_t i = 0; i < output_count; i++)
        outputs[i] = NULL;
    check(ort->Run(session, NULL, (const char *const *)input_names, (const OrtValue *const *)inputs,
                   input_count, (const char *const *)output_names, output_count, outputs));
    for (size_t i = 0; i < output_count; i++) {
        if (writes)
            write_value(outputs[i]);
        ort->ReleaseValue(outputs[i]);
    }
}

#endif
