/* The kernel IR: structured loops over explicit vectors, as one flat list of instructions.
 *
 * Every decision is made by the time a kernel is in this form, so a printer maps each instruction
 * to its target's. A kernel holds no addresses, so equal kernels are equal bytes. */
#ifndef WEIR_IR_KERNEL_H
#define WEIR_IR_KERNEL_H

#include "ir/graph.h"

/* The position of the instruction that made a value, which is usable until its block ends. */
typedef uint32_t kir_value;
enum { KIR_NO_VALUE = 0 };

/* A value's `dtype` is a weir_dtype other than f16 and bf16, or this. */
enum { KIR_POINTER = 255, KIR_POINTER_BYTES = 8 };

typedef struct kir_type {
    uint16_t dtype; /* a bool is a bit in a register, and never in memory */
    uint16_t lanes; /* a power of two up to 64; 1 is a scalar, as every pointer is */
} kir_type;

typedef enum kir_op {
    KIR_NOTHING, /* instruction 0 */

    KIR_BUFFER,     /* buffers[immediate] */
    KIR_DIM,        /* dims[immediate] */
    KIR_FIRST_TILE, /* the other arguments of format_kernel_function */
    KIR_END_TILE,
    KIR_SCRATCH,
    KIR_THREAD,   /* on a GPU; see ir/kernel_gpu.h for this and the other such ops */
    KIR_CONSTANT, /* the low bits of `immediate` in every lane */
    KIR_LANE,     /* 0, 1, 2, ... */

    /* The ir_op in `immediate`, on a (and b). Only add, sub, mul, div, rem, min, max, and, or, xor,
     * shl, shr, lt, le, eq, neg, abs, floor, round and sqrt, with the graph's meanings, except:
     * rem is for integers; an integer div or rem that traps and a shift past the width are
     * undefined; and float min and max are a < b ? a : b and a > b ? a : b. */
    KIR_ARITHMETIC,
    KIR_FMA, /* a * b + c in floats, fused where the target can */
    /* On a CPU: c + the sum of products of the elements in each 32-bit lane of a and of b. Those of
     * b have the dtype in `immediate`, which is i8, i16 or bf16, as do those of a, but u8 for i8.
     */
    KIR_DOT,
    KIR_LIBM,    /* the C library's function for the ir_op in `immediate`, lane by lane */
    KIR_SELECT,  /* a ? b : c, where a is a scalar or has their lanes */
    KIR_CONVERT, /* as a C cast, from bool but never to it; out of range is any value */
    KIR_BITCAST, /* to a type with as many lanes, and as many bits in each */
    KIR_WIDEN,   /* on a GPU: the f32 of u16 bits, whose kir_format is `immediate` */
    KIR_NARROW,  /* on a GPU: the bits of an f32, rounded to the kir_format in `immediate` */

    KIR_SPLAT,   /* the scalar a in every lane */
    KIR_EXTRACT, /* lanes of a, starting at `immediate` */
    KIR_ANY,     /* whether any lane of the bools a is true */
    /* Half of one step of a transpose, with `immediate` a power of two d. Lane i of the low half is
     * i & d ? b[i - d] : a[i], and of the high half i & d ? b[i] : a[i + d]. */
    KIR_EXCHANGE_LOW,
    KIR_EXCHANGE_HIGH,
    KIR_PERMUTE, /* lane i is the lane of a that bits 4i to 4i + 3 of `immediate` name */

    /* Memory is aligned to its element alone. A mask may be KIR_NO_VALUE; lanes that it turns off
     * are not touched, and load as zero. A load's `immediate` is 1 if the kernel never writes what
     * it reads. */
    KIR_ORIGIN,   /* the pointer a, but loops stride from it with no regard for how it was made */
    KIR_ADVANCE,  /* the pointer a, moved by the i64 b times `immediate` bytes */
    KIR_LOAD,     /* from a, under mask b */
    KIR_GATHER,   /* from a at the i64 element offsets b, under mask c */
    KIR_STORE,    /* b to a, under mask c */
    KIR_PREFETCH, /* a, which need not be valid, into cache level `immediate` (1 or 2) */

    KIR_VARIABLE, /* a register of this type, unset */
    KIR_GET,      /* of the variable a */
    KIR_SET,      /* the variable a to b */

    KIR_FOR,  /* opens a block for each i64 from a while below b, by `immediate` > 0 */
    KIR_IF,   /* opens a block if the scalar bool a is true */
    KIR_ELSE, /* ends that block and opens the other */
    KIR_END,
    KIR_FAULT, /* last in an `if`: returns fault `immediate`, with the index a and the size b */

    /* The rest are for a GPU. */
    KIR_BREAK,         /* last in an `if`: leaves the innermost `for` */
    KIR_BARRIER,       /* given the bool a, tells whether it is true in any thread */
    KIR_SHUFFLE,       /* the a of thread b of the warp */
    KIR_SHARED_MAX,    /* raises the i32 at a to b, atomically */
    KIR_COPY,          /* starts copying `immediate` bytes from b to a, or zeros unless c */
    KIR_COPY_COMMIT,   /* makes a group of the thread's copies since the last */
    KIR_COPY_WAIT,     /* for all of the thread's groups but the newest `immediate` */
    KIR_LOAD_MATRICES, /* PTX's ldmatrix.x4 from a; transposed if `immediate` is 1 */
    KIR_MMA,           /* PTX's mma, a * b + c, on factors whose kir_format is `immediate` */
    KIR_BLOCK_SHAPE,   /* last: a block has a threads, b bytes of scratch and c buffers, all i32 */
} kir_op;

enum {
    KIR_ALIGNED = 1,  /* a load or store, to its size or else to 16 bytes */
    KIR_UNROLLED = 2, /* a `for` with constant bounds */
};

typedef struct kir_instruction {
    int64_t immediate;
    uint32_t op;
    kir_type type; /* zero if it gives no value */
    kir_value a, b, c;
    uint32_t flags;
} kir_instruction;

typedef struct kir_kernel {
    const char *name; /* the kind of schedule */
    bool keeps_sizes; /* its speed depends on its sizes being constants */
    VEC(kir_instruction) code;
} kir_kernel;

/* Appends to a kernel, reusing pure values that are still in scope. */
typedef struct kir_builder {
    arena *arena;
    kir_kernel kernel;
    bool is_for_gpu;
    map known;               /* instruction -> its value */
    VEC(uint32_t) block_of;  /* by value */
    VEC(bool) block_is_open; /* by block */
    VEC(uint32_t) open_blocks;
} kir_builder;

void kir_begin(kir_builder *k, arena *a, const char *name);
kir_value kir_emit(kir_builder *k, kir_instruction instruction);
bool kir_in_scope(const kir_builder *k, kir_value value);

static inline kir_type kir_type_of(const kir_builder *k, kir_value value)
{
    return k->kernel.code.items[value].type;
}

static inline kir_type kir_vector(int dtype, int lanes)
{
    return (kir_type){(uint16_t)dtype, (uint16_t)lanes};
}

/* KIR_BUFFER, KIR_DIM, KIR_FIRST_TILE, KIR_END_TILE or KIR_SCRATCH. */
kir_value kir_argument(kir_builder *k, kir_op op, int64_t index);

kir_value kir_bits(kir_builder *k, kir_type type, int64_t bits);
kir_value kir_number(kir_builder *k, kir_type type, double value);
kir_value kir_i64(kir_builder *k, int64_t value);
kir_value kir_lane(kir_builder *k, kir_type type);

/* Where operands differ in lanes, these splat the scalars. */
kir_value kir_unary(kir_builder *k, ir_op op, kir_value x);
kir_value kir_binary(kir_builder *k, ir_op op, kir_value a, kir_value b);
kir_value kir_fma(kir_builder *k, kir_value a, kir_value b, kir_value c); /* integers too */
kir_value kir_dot(kir_builder *k, weir_dtype factors, kir_value a, kir_value b, kir_value c);
kir_value kir_libm(kir_builder *k, ir_op op, kir_value a, kir_value b);
kir_value kir_select(kir_builder *k, kir_value condition, kir_value then, kir_value otherwise);
kir_value kir_not(kir_builder *k, kir_value condition);

/* Whether two conditions hold, where KIR_NO_VALUE is one that always does. */
kir_value kir_both(kir_builder *k, kir_value a, kir_value b);

/* `op` of x and a constant of x's type. */
kir_value kir_with(kir_builder *k, ir_op op, kir_value x, double constant);

kir_value kir_convert(kir_builder *k, kir_value x, weir_dtype dtype);
kir_value kir_bitcast(kir_builder *k, kir_value x, weir_dtype dtype);
kir_value kir_splat(kir_builder *k, kir_value x, int lanes);
kir_value kir_extract(kir_builder *k, kir_value x, int first, int lanes);
kir_value kir_any(kir_builder *k, kir_value condition);

/* Lane i is lane sources[i] of x. */
enum { KIR_MOST_PERMUTED = 16 };
kir_value kir_permute(kir_builder *k, kir_value x, const int *sources);

/* The bools that are true where `bits` has a 1. */
kir_value kir_chosen_lanes(kir_builder *k, uint32_t bits, int lanes);

/* x in the chosen lanes, and `otherwise` in the rest; all of x if that is KIR_NO_VALUE. */
kir_value kir_blend(kir_builder *k, uint32_t bits, kir_value x, kir_value otherwise);

/* Transposes `count` vectors of `count` lanes in place. */
void kir_transpose(kir_builder *k, kir_value *rows, int count);

/* Lane i is the sum of the lanes of vector i, of `count` with `count` lanes. Overwrites them. */
kir_value kir_sum_each(kir_builder *k, kir_value *rows, int count);

kir_value kir_advance(kir_builder *k, kir_value pointer, kir_value count, int64_t element_bytes);
kir_value kir_offset(kir_builder *k, kir_value pointer, int64_t bytes);
kir_value kir_origin(kir_builder *k, kir_value pointer); /* only for a CPU */
kir_value kir_load_pointer(kir_builder *k, kir_value pointer);
kir_value kir_load(kir_builder *k, kir_type type, kir_value pointer, kir_value mask,
                   bool read_only);
kir_value kir_gather(kir_builder *k, weir_dtype dtype, kir_value pointer, kir_value offsets,
                     kir_value mask, bool read_only);
void kir_store(kir_builder *k, kir_value pointer, kir_value x, kir_value mask);
void kir_prefetch(kir_builder *k, kir_value pointer, int level);

kir_value kir_variable(kir_builder *k, kir_value initial);
kir_value kir_get(kir_builder *k, kir_value variable);
void kir_set(kir_builder *k, kir_value variable, kir_value x);

kir_value kir_for(kir_builder *k, kir_value first, kir_value end, int64_t step);
void kir_if(kir_builder *k, kir_value condition);
void kir_else(kir_builder *k);
void kir_end(kir_builder *k);
void kir_fault(kir_builder *k, int number, kir_value index, kir_value size);

void kir_print(buffer *out, const kir_kernel *kernel);

#endif
