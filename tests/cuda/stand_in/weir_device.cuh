/* codegen/cuda/weir_device.cuh for the host: the same names, with the same meanings. */
#include "gpu.h"

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
#ifdef __clang__ /* which does not check the alignment of a struct that is read whole */
typedef u32 u32x2 __attribute__((ext_vector_type(2)));
typedef u32 u32x4 __attribute__((ext_vector_type(4)));
#else
typedef struct __attribute__((aligned(8))) { u32 x, y; } u32x2;
typedef struct __attribute__((aligned(16))) { u32 x, y, z, w; } u32x4;
#endif

#define bool _Bool
#define true 1
#define false 0

#define DEVICE static inline
#define EXPORTED __attribute__((visibility("default")))

#define KERNEL(name, threads)                                                         \
    static void name##_body(const name##_arguments arguments);                        \
    static void name##_run(const void *arguments)                                     \
    {                                                                                 \
        name##_body(*(const name##_arguments *)arguments);                            \
    }                                                                                 \
    EXPORTED const gpu_kernel name = {name##_run, #name, threads,                     \
                                      sizeof(name##_arguments),                       \
                                      sizeof(((name##_arguments *)0)->buffers) / 8};  \
    static void name##_body(const name##_arguments arguments)

#define READ(type, address) (*(const type *)(address))

static gpu_state *gpu;

/* A module that is loaded again may be running. */
EXPORTED void stand_in_attach(gpu_state *state) { if (!gpu) gpu = state; }

/* Where -fsanitize=alignment reports. A GPU faults on an access not aligned to its size. */
typedef struct { const char *file; u32 line; } source_place;
__attribute__((visibility("hidden")))
void __ubsan_handle_type_mismatch_v1_abort(void *place, void *address)
{
    gpu->misaligned(((source_place *)place)->line);
    __builtin_trap();
}

DEVICE u32 thread_index(void) { return gpu->thread; }
DEVICE u32 block_index(void) { return gpu->block; }
DEVICE char *shared_memory(void) { return gpu->shared; }

/* ---- Numbers ------------------------------------------------------------------------------ */

/* <math.h> takes longer to read than most modules, and has macros that NVRTC lacks. */
#define UNARY(name) f64 name(f64); f32 name##f(f32);
#define BINARY(name) f64 name(f64, f64); f32 name##f(f32, f32);
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(nearbyint) UNARY(round)
UNARY(sqrt) UNARY(cbrt) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10)
UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh)
UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(erf) UNARY(erfc)
UNARY(lgamma) UNARY(tgamma)
BINARY(fmin) BINARY(fmax) BINARY(fmod) BINARY(remainder) BINARY(pow) BINARY(atan2) BINARY(hypot)
BINARY(copysign)
f64 fma(f64, f64, f64);
#define fmaf __builtin_fmaf
#define isnan(x) __builtin_isnan(x)
#define isinf(x) __builtin_isinf(x)
#define signbit(x) __builtin_signbit(x)

#define REINTERPRET(from, to, x) ((union { from a; to b; }){x}.b)
DEVICE f32 f32_of_bits(u32 x) { return REINTERPRET(u32, f32, x); }
DEVICE f64 f64_of_bits(u64 x) { return REINTERPRET(u64, f64, x); }
DEVICE u32 bits_of_f32(f32 x) { return REINTERPRET(f32, u32, x); }
DEVICE u64 bits_of_f64(f64 x) { return REINTERPRET(f64, u64, x); }

/* Out of range, a number that no kernel would choose. */
#define TRUNCATE(type, lowest, beyond)                                                        \
    DEVICE type type##_of_f64(f64 x) { return (x >= lowest || x > lowest - 1) && x < beyond ? (type)x : 77; } \
    DEVICE type type##_of_f32(f32 x) { return type##_of_f64(x); }
TRUNCATE(i32, -0x1p31, 0x1p31) TRUNCATE(u32, 0.0, 0x1p32)
TRUNCATE(i64, -0x1p63, 0x1p63) TRUNCATE(u64, 0.0, 0x1p64)

DEVICE f32 widen_f16(u16 x) { return REINTERPRET(u16, _Float16, x); }
DEVICE f32 widen_bf16(u16 x) { return f32_of_bits((u32)x << 16); }

/* Each of these makes the canonical NaN of any NaN. */
DEVICE u16 narrow_f16(f32 x) { return x != x ? 0x7fff : REINTERPRET(_Float16, u16, (_Float16)x); }

DEVICE u16 narrow_bf16(f32 x)
{
    u32 bits = bits_of_f32(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

DEVICE u32 narrow_tf32(f32 x)
{
    return (x != x ? 0x7fffffff : bits_of_f32(x) + 0x1000) & ~0x1fffu;
}

/* ---- Between threads ---------------------------------------------------------------------- */

#define barrier() ((void)(gpu->barrier)(false, __LINE__))
#define barrier_any(x) (gpu->barrier)(x, __LINE__)

DEVICE u32 shuffle_at(int line, u32 x, u32 lane)
{
    lane_words *words = gpu->words;
    words->in[0] = x;
    words->in[1] = lane;
    gpu->join_warp(WARP_SHUFFLE, line);
    return words->out[0];
}

#define shuffle(x, lane) shuffle_at(__LINE__, x, lane)

DEVICE void shared_max(char *address, i32 x)
{
    if (x > *(i32 *)address)
        *(i32 *)address = x;
}

DEVICE bool claim(char *address, u64 tag)
{
    if (*(u64 *)address)
        return false;
    *(u64 *)address = tag;
    return true;
}

/* ---- Copies to shared memory that go on in the background --------------------------------- */

#define copy_async_4(to, from, is_real) gpu->copy_async(to, from, 4, is_real, __LINE__)
#define copy_async_16(to, from, is_real) gpu->copy_async(to, from, 16, is_real, __LINE__)
#define copy_commit() (gpu->copy_commit)()
#define COPY_WAIT(count) gpu->copy_wait(count)

/* ---- Tensor cores ------------------------------------------------------------------------- */

DEVICE u32x4 load_at(int line, warp_operation operation, const char *row)
{
    lane_words *words = gpu->words;
    words->in[0] = (u32)(u64)row;
    words->in[1] = (u64)row >> 32;
    gpu->join_warp(operation, line);
    return (u32x4){words->out[0], words->out[1], words->out[2], words->out[3]};
}

#define load_matrices(row) load_at(__LINE__, WARP_LOAD, row)
#define load_matrices_transposed(row) load_at(__LINE__, WARP_LOAD_TRANSPOSED, row)

DEVICE void mma_at(int line, warp_operation operation, f32 *c0, f32 *c1, f32 *c2, f32 *c3, u32 a0,
                   u32 a1, u32 a2, u32 a3, u32 b0, u32 b1)
{
    lane_words *words = gpu->words;
    *words = (lane_words){{a0, a1, a2, a3, b0, b1, bits_of_f32(*c0), bits_of_f32(*c1),
                           bits_of_f32(*c2), bits_of_f32(*c3)}};
    gpu->join_warp(operation, line);
    *c0 = f32_of_bits(words->out[0]);
    *c1 = f32_of_bits(words->out[1]);
    *c2 = f32_of_bits(words->out[2]);
    *c3 = f32_of_bits(words->out[3]);
}

#define mma_f16(...) mma_at(__LINE__, WARP_MMA_F16, __VA_ARGS__)
#define mma_bf16(...) mma_at(__LINE__, WARP_MMA_BF16, __VA_ARGS__)
#define mma_tf32(...) mma_at(__LINE__, WARP_MMA_TF32, __VA_ARGS__)
