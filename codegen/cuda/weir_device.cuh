/* All that a generated kernel asks of the GPU, beyond C and <math.h>. It needs sm_80 or later.
 * Names and operand orders are those of the PTX manual. */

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
typedef uint2 u32x2; /* x and y, aligned to 8 bytes */
typedef uint4 u32x4; /* x, y, z and w, aligned to 16 */

#define DEVICE static __device__ __forceinline__

/* Follows the type `name_arguments`. Asking for only one block on an SM keeps registers unspilled. */
#define KERNEL(name, threads)                                \
    extern "C" __global__ void __launch_bounds__(threads, 1) \
        name(const __grid_constant__ name##_arguments arguments)

/* Of global memory that the kernel never writes. */
#define READ(type, address) __ldg((const type *)(address))

DEVICE u32 thread_index(void) { return threadIdx.x; }
DEVICE u32 block_index(void) { return blockIdx.x; }

DEVICE char *shared_memory(void)
{
    extern __shared__ __align__(128) char bytes[];
    return bytes;
}

/* ---- Numbers ------------------------------------------------------------------------------ */

DEVICE f32 f32_of_bits(u32 x) { return __uint_as_float(x); }
DEVICE f64 f64_of_bits(u64 x) { return __longlong_as_double((i64)x); }
DEVICE u32 bits_of_f32(f32 x) { return __float_as_uint(x); }
DEVICE u64 bits_of_f64(f64 x) { return (u64)__double_as_longlong(x); }

/* Toward zero. Out of range, where a cast would be undefined, the result is some number. */
DEVICE i32 i32_of_f32(f32 x) { return __float2int_rz(x); }
DEVICE u32 u32_of_f32(f32 x) { return __float2uint_rz(x); }
DEVICE i64 i64_of_f32(f32 x) { return __float2ll_rz(x); }
DEVICE u64 u64_of_f32(f32 x) { return __float2ull_rz(x); }
DEVICE i32 i32_of_f64(f64 x) { return __double2int_rz(x); }
DEVICE u32 u32_of_f64(f64 x) { return __double2uint_rz(x); }
DEVICE i64 i64_of_f64(f64 x) { return __double2ll_rz(x); }
DEVICE u64 u64_of_f64(f64 x) { return __double2ull_rz(x); }

DEVICE f32 widen_f16(u16 x)
{
    f32 y;
    asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
    return y;
}

DEVICE f32 widen_bf16(u16 x) { return f32_of_bits((u32)x << 16); }

/* To the nearest, with ties to even. */
DEVICE u16 narrow_f16(f32 x)
{
    u16 y;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
    return y;
}

DEVICE u16 narrow_bf16(f32 x)
{
    u16 y;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x));
    return y;
}

/* To the nearest, with ties away from zero. */
DEVICE u32 narrow_tf32(f32 x)
{
    u32 y;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(y) : "f"(x));
    return y;
}

/* ---- Between threads. One that has returned is not waited for. ---------------------------- */

DEVICE void barrier(void) { __syncthreads(); }
DEVICE bool barrier_any(bool x) { return __syncthreads_or(x); }

/* The `x` of another lane of the warp. */
DEVICE u32 shuffle(u32 x, u32 lane) { return __shfl_sync(0xffffffff, x, lane); }

DEVICE void shared_max(char *address, i32 x) { atomicMax((i32 *)address, x); }

/* Sets a word of global memory to `tag` if it is 0, and says whether it was. */
DEVICE bool claim(char *address, u64 tag) { return atomicCAS((u64 *)address, 0, tag) == 0; }

/* ---- Copies to shared memory that go on in the background --------------------------------- */

DEVICE u32 shared_address(const char *address) { return (u32)__cvta_generic_to_shared(address); }

/* Aligned bytes. Unless `is_real` they are zeros, and `from` is not read. */
#define COPY_ASYNC(bytes, caching)                                                     \
    DEVICE void copy_async_##bytes(char *to, const char *from, bool is_real)           \
    {                                                                                  \
        asm volatile("cp.async." caching ".shared.global [%0], [%1], " #bytes ", %2;"  \
                     :                                                                 \
                     : "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)),   \
                       "r"(is_real ? bytes : 0)                                        \
                     : "memory");                                                      \
    }

COPY_ASYNC(4, "ca")
COPY_ASYNC(16, "cg")

/* Makes a group of the thread's copies since the last. */
DEVICE void copy_commit(void) { asm volatile("cp.async.commit_group;" ::: "memory"); }

/* Waits for all of the thread's groups but the newest `count`, which is a literal. */
#define COPY_WAIT(count) asm volatile("cp.async.wait_group %0;" ::"n"(count) : "memory")

/* ---- Tensor cores. The whole warp takes part. --------------------------------------------- */

#define LOAD_MATRICES(name, form)                                                         \
    DEVICE u32x4 name(const char *row)                                                    \
    {                                                                                     \
        u32x4 m;                                                                          \
        asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                     : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)                         \
                     : "r"(shared_address(row))                                           \
                     : "memory");                                                         \
        return m;                                                                         \
    }

LOAD_MATRICES(load_matrices, "")
LOAD_MATRICES(load_matrices_transposed, ".trans")

/* c += a * b */
#define MMA(name, shape, type)                                                               \
    DEVICE void name(f32 *c0, f32 *c1, f32 *c2, f32 *c3, u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, \
                     u32 b1)                                                                 \
    {                                                                                        \
        asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "        \
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"       \
                     : "+f"(*c0), "+f"(*c1), "+f"(*c2), "+f"(*c3)                            \
                     : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));                \
    }

MMA(mma_f16, "m16n8k16", "f16")
MMA(mma_bf16, "m16n8k16", "bf16")
MMA(mma_tf32, "m16n8k8", "tf32")
