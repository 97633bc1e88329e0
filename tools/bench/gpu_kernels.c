/* Times kernels on the first GPU: maps and rows against its memory's bandwidth, and products
 * against cuBLAS. Each result is checked first. A time is the median of whole calls, each waited
 * for, on tensors that stay on the GPU.
 *
 * usage: gpu_kernels [--small]    (sizes that only show that it works) */
#include "ir/eval.h"
#include "runtime/base/dtype.h"
#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <weir/compile.h>

enum { CHECKED_ROWS = 3, MAX_INPUTS = 2, MAX_CALLS = 51 };

/* As numbered in cuda.h, library_types.h and cublas_api.h. */
enum { MEMORY_KILOHERTZ = 36, MEMORY_BUS_BITS = 37 };
enum { REAL_F32 = 0, REAL_F16 = 2, REAL_BF16 = 14, SUM_IN_F32 = 68, DEFAULT_ALGORITHM = -1 };

typedef struct {
    const char *name;
    weir_dtype dtype;
    int input_count;
    const char *text; /* of x and perhaps w, both [m, n]; for a product, w is [n, n] */
    bool is_product;
} benchmark;

#define OF_ROWS(value) "broadcast(reshape(" value ", [m, 1]), [m, n])"
#define SOFTMAX                                                                    \
    "e = exp(sub(x, " OF_ROWS("reduce(x, max, [1])") ")) "                         \
                                                     "output y = div(e, " OF_ROWS( \
                                                         "reduce(e, add, [1])") ")"
#define NORM "output y = div(x, " OF_ROWS("sqrt(reduce(mul(x, x), add, [1]))") ")"
#define CHAIN "h = add(mul(x, 1.5), w) output y = mul(h, logistic(h))"

static const benchmark benchmarks[] = {
    {"map: add", WEIR_F32, 2, "output y = add(x, w)", false},
    {"map: scale, add, SiLU", WEIR_F32, 2, CHAIN, false},
    {"map: scale, add, SiLU", WEIR_F16, 2, CHAIN, false},
    {"rows: softmax", WEIR_F32, 1, SOFTMAX, false},
    {"rows: norm", WEIR_F32, 1, NORM, false},
    {"matmul", WEIR_F16, 2, "output y = matmul(x, w)", true},
    {"matmul", WEIR_BF16, 2, "output y = matmul(x, w)", true},
    {"matmul", WEIR_F32, 2, "output y = matmul(x, w)", true},
};

typedef struct {
    const benchmark *benchmark;
    int64_t m, n;
    weir_program *program;
    weir_tensor *inputs[MAX_INPUTS], *output, *peer_output; /* on the GPU */
    weir_tensor *expected;                                  /* the last rows */
} trial;

static int call_count = MAX_CALLS;
static void *cublas;
static int (*gemm)(void *handle, int transposes_a, int transposes_b, int m, int n, int k,
                   const void *alpha, const void *a, int a_type, int a_stride, const void *b,
                   int b_type, int b_stride, const void *beta, void *c, int c_type, int c_stride,
                   int sum_type, int algorithm);

static void require(weir_status status)
{
    if (status) {
        fprintf(stderr, "error: %s\n", weir_status_message(status));
        exit(1);
    }
}

static void open_cublas(void)
{
    static const char *const names[] = {"libcublas.so.13", "libcublas.so.12",
                                        "/usr/local/cuda/lib64/libcublas.so"};
    void *library = NULL;
    for (size_t i = 0; i < COUNT_OF(names) && !library; i++)
        library = dlopen(names[i], RTLD_NOW);
    int (*create)(void **out_handle) = library ? dlsym(library, "cublasCreate_v2") : NULL;
    if (create && create(&cublas) == 0)
        gemm = dlsym(library, "cublasGemmEx");
    if (!gemm)
        printf("cuBLAS is missing or cannot start, so the products have no peer.\n");
}

static weir_tensor *random_matrix(weir_dtype dtype, int64_t rows, int64_t columns)
{
    static uint64_t state;
    weir_tensor *t;
    require(weir_tensor_create(dtype, 2, (int64_t[]){rows, columns}, &t));
    void *data = weir_tensor_data(t);
    for (int64_t i = 0; i < rows * columns; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        float x = (float)(state >> 40) * 0x1p-23f - 1;
        if (dtype == WEIR_F32)
            ((float *)data)[i] = x;
        else
            ((uint16_t *)data)[i] = dtype == WEIR_F16 ? f16_from_float(x) : bf16_from_float(x);
    }
    return t;
}

static char *last_rows(weir_tensor *t)
{
    size_t row_bytes = weir_tensor_dims(t)[1] * dtype_size(weir_tensor_dtype(t));
    return (char *)weir_tensor_data(t) + weir_tensor_byte_count(t) - CHECKED_ROWS * row_bytes;
}

static weir_graph *graph_of(const trial *t)
{
    const char *type = weir_dtype_name(t->benchmark->dtype);
    char second[64] = "", text[1024];
    if (t->benchmark->input_count == 2)
        snprintf(second, sizeof second, ", w: %s[%s, n]", type,
                 t->benchmark->is_product ? "n" : "m");
    snprintf(text, sizeof text, "weir 1 input x: %s[m, n]%s %s", type, second, t->benchmark->text);
    weir_graph *graph;
    require(weir_graph_parse(text, strlen(text), &graph));
    return graph;
}

static void prepare(trial *t)
{
    const benchmark *b = t->benchmark;
    weir_graph *graph = graph_of(t);
    weir_options *options;
    require(weir_options_create(&options));
    require(weir_options_set_device(options, "cuda"));
    require(weir_options_set_dim(options, "m", t->m));
    require(weir_options_set_dim(options, "n", t->n));
    require(weir_compile(graph, options, &t->program));
    weir_options_free(options);

    weir_tensor *whole[MAX_INPUTS] = {0}, *parts[MAX_INPUTS] = {0};
    for (int i = 0; i < b->input_count; i++) {
        whole[i] = random_matrix(b->dtype, t->m, t->n);
        bool is_cut = i == 0 || !b->is_product;
        require(weir_tensor_copy_to(whole[i], "cuda", &t->inputs[i]));
        require(weir_tensor_wrap(b->dtype, 2, (int64_t[]){is_cut ? CHECKED_ROWS : t->m, t->n},
                                 is_cut ? last_rows(whole[i]) : weir_tensor_data(whole[i]),
                                 &parts[i]));
    }
    require(ir_evaluate(graph, parts, b->input_count, &t->expected));
    require(weir_tensor_copy_to(whole[0], "cuda", &t->output));
    require(weir_tensor_copy_to(whole[0], "cuda", &t->peer_output));
    for (int i = 0; i < b->input_count; i++) {
        weir_tensor_release(parts[i]);
        weir_tensor_release(whole[i]);
    }
    weir_graph_free(graph);
}

static void release(trial *t)
{
    weir_tensor *tensors[] = {t->inputs[0], t->inputs[1], t->output, t->peer_output, t->expected};
    for (size_t i = 0; i < COUNT_OF(tensors); i++)
        weir_tensor_release(tensors[i]);
    weir_program_release(t->program);
}

static void check(const trial *t, weir_tensor *result, const char *who)
{
    weir_dtype dtype = t->benchmark->dtype;
    double tolerance = dtype == WEIR_F32 ? 1e-4 : dtype == WEIR_F16 ? 0x1p-9 : 0x1p-6, scale = 0;
    weir_tensor *copy;
    require(weir_tensor_copy_to(result, "cpu", &copy));
    const char *got = last_rows(copy), *expected = weir_tensor_data(t->expected);
    size_t bytes = weir_tensor_byte_count(t->expected);
    for (size_t at = 0; at < bytes; at += dtype_size(dtype))
        scale = fmax(scale, fabs(dtype_load_double(dtype, expected + at)));
    for (size_t at = 0; at < bytes; at += dtype_size(dtype)) {
        double a = dtype_load_double(dtype, got + at), b = dtype_load_double(dtype, expected + at);
        if (!(fabs(a - b) <= tolerance * scale))
            require(status_new(WEIR_INTERNAL, "%s: %s gives %g, not %g", t->benchmark->name, who, a,
                               b));
    }
    weir_tensor_release(copy);
}

static void call_weir(trial *t)
{
    require(weir_call_into(NULL, t->program, t->inputs, t->benchmark->input_count, &t->output, 1));
}

static void call_copy(trial *t)
{
    require(driver_check(driver.cuMemcpyDtoDAsync((cu_address)weir_tensor_data(t->peer_output),
                                                  (cu_address)weir_tensor_data(t->inputs[0]),
                                                  weir_tensor_byte_count(t->output), NULL),
                         "copy"));
    require(driver_check(driver.cuStreamSynchronize(NULL), "copy"));
}

/* Its matrices are column-major, so it is asked for the transpose, w' x'. */
static void call_cublas(trial *t)
{
    weir_dtype dtype = t->benchmark->dtype;
    int type = dtype == WEIR_F32 ? REAL_F32 : dtype == WEIR_F16 ? REAL_F16 : REAL_BF16;
    int n = (int)t->n;
    int failure = gemm(cublas, 0, 0, n, (int)t->m, n, &(float){1}, weir_tensor_data(t->inputs[1]),
                       type, n, weir_tensor_data(t->inputs[0]), type, n, &(float){0},
                       weir_tensor_data(t->peer_output), type, n, SUM_IN_F32, DEFAULT_ALGORITHM);
    if (failure)
        require(status_new(WEIR_SYSTEM_ERROR, "cublasGemmEx gives status %d", failure));
    require(driver_check(driver.cuStreamSynchronize(NULL), "run cuBLAS"));
}

static double seconds_of(void (*call)(trial *), trial *t)
{
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    call(t);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) * 1e-9;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times)
{
    qsort(times, call_count, sizeof *times, compare);
    return times[call_count / 2];
}

/* The two take turns, so that both see the same clock speeds. */
static void measure(trial *t, double rated_bandwidth)
{
    const benchmark *b = t->benchmark;
    void (*call_peer)(trial *) = !b->is_product ? call_copy : gemm ? call_cublas : NULL;
    double times[MAX_CALLS], peer_times[MAX_CALLS];
    call_weir(t);
    check(t, t->output, "Weir");
    for (int i = 0; i < call_count; i++) {
        times[i] = seconds_of(call_weir, t);
        peer_times[i] = call_peer ? seconds_of(call_peer, t) : 0;
    }
    if (call_peer == call_cublas)
        check(t, t->peer_output, "cuBLAS");

    double time = median(times), ratio = median(peer_times) / time;
    printf("%-22s %-4s %5ld x %-5ld %9.3f ms", b->name, weir_dtype_name(b->dtype), t->m, t->n,
           time * 1e3);
    if (b->is_product) {
        printf(" %8.1f TFLOP/s", 2e-12 * (double)(t->m * t->n * t->n) / time);
        if (call_peer)
            printf(", %.0f%% of cuBLAS", 100 * ratio);
    } else {
        double rate = (double)weir_tensor_byte_count(t->output) * (b->input_count + 1) / time;
        printf(" %8.1f GB/s, %.0f%% of a copy's", rate * 1e-9, 50 * ratio * (b->input_count + 1));
        if (rated_bandwidth)
            printf(", %.0f%% of the rated", 100 * rate / rated_bandwidth);
    }
    printf("\n");
    fflush(stdout);
}

int main(int argc, char **argv)
{
    bool is_small = argc == 2 && strcmp(argv[1], "--small") == 0;
    if (argc > 1 && !is_small) {
        fprintf(stderr, "usage: gpu_kernels [--small]\n");
        return 2;
    }
    int count, device, kilohertz = 0, bits = 0;
    cu_context context;
    require(driver_open(&count));
    require(driver_check(driver.cuDeviceGet(&device, 0), "find a GPU"));
    require(driver_check(driver.cuDevicePrimaryCtxRetain(&context, device), "start a GPU"));
    require(driver_check(driver.cuCtxPushCurrent(context), "start a GPU"));
    driver.cuDeviceGetAttribute(&kilohertz, MEMORY_KILOHERTZ, device);
    driver.cuDeviceGetAttribute(&bits, MEMORY_BUS_BITS, device);
    if (getenv("WEIR_CUDA_DRIVER"))
        printf(
            "WEIR_CUDA_DRIVER is set, so these are not a GPU's figures, and cuBLAS is left out.\n");
    else
        open_cublas();

    call_count = is_small ? 3 : MAX_CALLS;
    for (const benchmark *b = benchmarks; b < benchmarks + COUNT_OF(benchmarks); b++) {
        trial t = {b, .n = is_small ? 128 : 4096};
        t.m = b->is_product || is_small ? t.n : 8 * t.n; /* far more than any GPU's cache holds */
        prepare(&t);
        measure(&t, 2e3 * kilohertz * bits / 8); /* two transfers to a tick */
        release(&t);
    }
    return 0;
}
