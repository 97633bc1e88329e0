/* The layout of an executable: the bytes of a `.weir` file, and what the JIT hands the runtime.
 *
 *     format_header
 *     format_variant[variant_count]                 one for each target, best first
 *     format_table[variant_count][table_count]
 *     the tables, to the end of the body
 *     uint64_t[]                                    XXH3-64 of each FORMAT_BLOCK bytes of the body
 *
 * A variant is a whole program in flat little-endian tables, which refer to each other by index.
 * Sizes live in 64-bit registers, and memory in numbered buffers. A run owns one array of each;
 * since no plan is active twice at once in a run, the arrays serve nested plans too.
 *
 * Files outlive releases: never change a row or renumber anything here, only append. */
#ifndef WEIR_RUNTIME_FORMAT_H
#define WEIR_RUNTIME_FORMAT_H

#include <stdint.h>

#define FORMAT_MAGIC "\x89WEIR\r\n\x1a"
#define FORMAT_NONE UINT32_MAX

/* No axis is longer, and no buffer has more bytes. */
#define FORMAT_MAX_SIZE (INT64_C(1) << 48)

enum {
    FORMAT_VERSION = 1,
    FORMAT_ALIGNMENT = 64, /* of each table, constant, arena offset and kernel scratch */
    FORMAT_BLOCK = 1 << 16,
};

typedef enum { FORMAT_ARCH_X86_64 = 1, FORMAT_ARCH_AARCH64 = 2, FORMAT_ARCH_CUDA = 3 } format_arch;

/* What a variant needs beyond its architecture's baseline and the first release of the runtime. */
enum {
    FORMAT_FEATURE_X86_64_V3 = 1 << 0, /* the x86-64 psABI's levels */
    FORMAT_FEATURE_X86_64_V4 = 1 << 1,
    FORMAT_FEATURE_CALLS = 1 << 2, /* steps of the kind FORMAT_STEP_CALL */
    FORMAT_FEATURE_AVX512_VNNI = 1 << 3,
    FORMAT_FEATURE_AVX_VNNI = 1 << 4,
    FORMAT_FEATURE_AVX512_BF16 = 1 << 5,
};

/* A table that a file does not list is empty, and one that a loader does not know is ignored. */
typedef enum {
    FORMAT_STRINGS,      /* char: NUL-terminated texts, named by byte offset */
    FORMAT_INDICES,      /* uint32_t: the pool for every list of indices or string offsets */
    FORMAT_REGISTERS,    /* int64_t: each register's first value, which is how constants arrive */
    FORMAT_INSTRUCTIONS, /* format_instruction */
    FORMAT_CHECKS,       /* format_check */
    FORMAT_DIMS,         /* format_dim */
    FORMAT_INPUTS,       /* format_port */
    FORMAT_OUTPUTS,      /* format_port */
    FORMAT_BUFFERS,      /* format_buffer */
    FORMAT_PLANS,        /* format_plan; a run starts at plan 0 */
    FORMAT_STEPS,        /* format_step */
    FORMAT_LAUNCHES,     /* format_launch */
    FORMAT_BINDS,        /* format_bind */
    FORMAT_BRANCHES,     /* format_branch */
    FORMAT_LOOPS,        /* format_loop */
    FORMAT_MOVES,        /* format_move */
    FORMAT_KERNELS,      /* format_kernel */
    FORMAT_IMPORTS,      /* format_import */
    FORMAT_CODE,         /* uint8_t: linked, position-independent code and its literals */
    FORMAT_CONSTANTS,    /* uint8_t: the weights, which variants share */
    FORMAT_CALLS,        /* format_call. A file with no call lists no table from here on */
    FORMAT_OPERANDS,     /* format_operand */
    FORMAT_ATTRIBUTES,   /* format_attribute */
    FORMAT_LITERALS,     /* int64_t: the dims and elements of attributes */
    FORMAT_MODULES,      /* format_module. A file with no CUDA variant lists none from here on */
    FORMAT_ENTRIES,      /* format_entry: one for each kernel */
    FORMAT_TABLE_COUNT
} format_table_id;

typedef struct {
    uint64_t offset, size; /* in bytes, from the start of the header */
} format_table;

typedef struct {
    char magic[8];
    uint32_t version;
    uint16_t variant_count, table_count;
    uint64_t body_size; /* of all but the checksums; a multiple of FORMAT_ALIGNMENT */
} format_header;

/* A loader takes the first whose architecture and features it both knows and has. */
typedef struct {
    uint64_t features;
    uint32_t arch;
    char name[20]; /* of the target, for people; padded with NULs */
} format_variant;

/* Consecutive rows of another table. */
typedef struct {
    uint32_t first, count;
} format_range;

/* ---- Sizes -------------------------------------------------------------------------------- */

/* Division rounds down, and division or remainder by zero gives zero. An overflow fails the run,
 * unless one of the plan's checks fails too, which explains more. */
typedef enum {
    FORMAT_ADD,
    FORMAT_MUL,
    FORMAT_DIV,
    FORMAT_MOD,
    FORMAT_MIN,
    FORMAT_MAX,
    FORMAT_IF_ZERO,     /* a == 0 ? b : c */
    FORMAT_IF_NEGATIVE, /* a < 0 ? b : c */
} format_opcode;

typedef struct {
    uint32_t opcode;
    uint32_t result, a, b, c; /* registers; c is 0 where unused */
} format_instruction;

typedef enum { FORMAT_EQUAL, FORMAT_AT_MOST } format_relation;

/* Fails the run unless `a` relates to `b`. */
typedef struct {
    uint32_t relation;
    uint32_t a, b;    /* registers */
    uint32_t message; /* string, in which "{a}" and "{b}" stand for the two values */
    uint32_t origin;  /* string: the source node; may be empty */
} format_check;

/* ---- Signature ---------------------------------------------------------------------------- */

/* On an input, the first axis to name a variable register sets it, and the rest must agree. */
typedef struct {
    uint32_t size;     /* register */
    uint32_t is_fixed; /* 1 if the register is a constant */
    uint32_t name;     /* string */
} format_dim;

typedef struct {
    uint32_t name; /* string */
    uint32_t dtype;
    format_range dims;
    uint32_t buffer;
} format_port;

/* ---- Memory ------------------------------------------------------------------------------- */

typedef enum {
    FORMAT_BUFFER_INPUT,    /* the tensor of input `place` */
    FORMAT_BUFFER_OUTPUT,   /* the tensor of output `place`, made when its plan starts */
    FORMAT_BUFFER_CONSTANT, /* at byte `place` of the constants */
    FORMAT_BUFFER_ARENA,    /* in its plan's arena, at the offset in register `place` */
    FORMAT_BUFFER_OWNED,    /* a growable block of its own, which outlives a sub-plan */
} format_buffer_kind;

typedef struct {
    uint64_t place;
    uint32_t kind;
    uint32_t bytes; /* register; FORMAT_NONE for an owned buffer that only moves fill */
} format_buffer;

/* ---- Plans -------------------------------------------------------------------------------- */

/* A graph of steps whose sizes are all known when it starts. Starting it runs the instructions,
 * tests the checks, gives memory to its buffers, and readies the steps with no predecessor.
 * When every step has finished, `next` starts. Its arena lasts until it starts again or the run
 * ends, so later plans may read its buffers. */
typedef struct {
    format_range instructions;
    format_range checks;
    format_range buffers; /* output, arena and owned buffers */
    format_range steps;   /* in an order that is valid for one thread */
    uint32_t arena_bytes; /* register */
    uint32_t next;        /* a later plan, or FORMAT_NONE */
} format_plan;

typedef enum {
    FORMAT_STEP_LAUNCH,
    FORMAT_STEP_BIND,
    FORMAT_STEP_IF,
    FORMAT_STEP_LOOP,
    FORMAT_STEP_CALL,
} format_step_kind;

typedef struct {
    uint32_t kind;
    uint32_t row; /* of the launches, binds, branches, loops or calls */
    uint32_t predecessor_count;
    format_range successors; /* indices: later steps of the same plan */
    uint32_t origin;         /* string: the source node */
} format_step;

/* Computes tiles [first_tile, end_tile). Any division of the tiles among calls and threads gives
 * the same bits. Returns 0, or 1 + the number of a fault, having put the index that was out of
 * range and the size of its axis in the first two int64_t of `scratch`. Scratch is never NULL,
 * holds at least FORMAT_ALIGNMENT bytes, and keeps nothing between calls. */
typedef int32_t format_kernel_function(void *const *buffers, const int64_t *dims,
                                       int64_t first_tile, int64_t end_tile, void *scratch);

typedef struct {
    uint32_t kernel;
    format_range buffers;   /* indices: buffers */
    format_range dims;      /* indices: registers */
    format_range faults;    /* indices: for each fault, the string that names its source node */
    uint32_t tile_count;    /* register; the kernel is not called when it is 0 */
    uint32_t scratch_bytes; /* register */
    uint32_t flops, bytes;  /* registers: the work, for the profile and for whether to share it */
} format_launch;

/* Reads one int64_t that a kernel computed. Only later plans use the register. */
typedef struct {
    uint32_t buffer;
    uint32_t result; /* register */
} format_bind;

/* Values that cross the edge of a sub-plan. A list of moves runs in order. */
typedef enum {
    FORMAT_MOVE_REGISTER, /* register `to` takes the value of register `from` */
    FORMAT_MOVE_COPY,     /* owned buffer `to` becomes a copy of `bytes` of any buffer `from` */
    FORMAT_MOVE_SWAP,     /* owned buffers `from` and `to` exchange blocks */
    FORMAT_MOVE_CLEAR,    /* owned buffer `to` becomes empty */
    FORMAT_MOVE_APPEND,   /* owned buffer `to` grows by `bytes` of any buffer `from` */
} format_move_kind;

typedef struct {
    uint32_t kind;
    uint32_t from, to;
    uint32_t bytes; /* register */
} format_move;

/* Runs plans[c] and then moves[c], where c is the bool in the `condition` buffer. */
typedef struct {
    uint32_t condition;
    uint32_t plans[2];
    format_range moves[2];
} format_branch;

/* enter; for (iteration = 0; iteration < trip_count && condition; iteration++) { body; repeat; } */
typedef struct {
    uint32_t trip_count, iteration; /* registers */
    uint32_t condition;             /* an owned buffer holding a bool, or FORMAT_NONE */
    uint32_t body;                  /* plan */
    format_range enter, repeat;     /* moves */
} format_loop;

/* Runs a function of the host: a built-in if the domain is "weir", or else a custom operator. */
typedef struct {
    uint32_t domain, name; /* strings */
    format_range operands; /* the inputs, then the results */
    uint32_t input_count;
    format_range attributes;
} format_call;

typedef struct {
    uint32_t buffer;
    uint32_t dtype;
    format_range dims; /* indices: registers */
} format_operand;

typedef struct {
    uint32_t name; /* string */
    uint32_t dtype, rank;
    format_range literals; /* the dims, then the elements, padded with zeros */
} format_attribute;

/* ---- Code --------------------------------------------------------------------------------- */

typedef struct {
    uint32_t offset, size; /* in the code */
    uint32_t name;         /* string: the kind of schedule, such as "matmul" */
} format_kernel;

/* The loader writes the address of a C library function into 8 bytes of the code. */
typedef struct {
    uint32_t name; /* string */
    uint32_t offset;
} format_import;

/* ---- CUDA ---------------------------------------------------------------------------------
 *
 * In a CUDA variant every buffer is device memory, aligned to FORMAT_DEVICE_ALIGNMENT, and a plan's
 * steps run in their order on one stream. A launch has `tile_count` blocks along x, and no scratch.
 * A format_kernel has only its name, and the code holds modules. A kernel's one argument is these
 * 8-byte words, then the address of each of the launch's buffers, then each of its dims. */
enum {
    FORMAT_WORD_FAULT, /* the address of the run's format_fault */
    FORMAT_WORD_TAG,   /* any number but 0, by which the runtime knows the launch */
    FORMAT_WORD_COUNT,
};
enum { FORMAT_DEVICE_ALIGNMENT = 16 };

/* Zero at first. The first thread to meet an index out of range fills it in. Later kernels may then
 * compute nonsense, but stay within their buffers. */
typedef struct {
    uint64_t tag;
    int64_t number; /* among the launch's faults, from 0 */
    int64_t index, size;
} format_fault;

typedef enum { FORMAT_MODULE_CUBIN, FORMAT_MODULE_PTX } format_module_kind;

/* One image for cuModuleLoadData. For each kind and architecture that a variant has, its modules
 * hold every kernel once. */
typedef struct {
    uint32_t kind;
    uint32_t architecture; /* 90 for sm_90 */
    format_range kernels;
    uint32_t offset, size; /* in the code: aligned to FORMAT_ALIGNMENT, and PTX counts its NUL */
} format_module;

typedef struct {
    uint32_t symbol;       /* string: the function's name in its module */
    uint32_t thread_count; /* of a block, along x */
    uint32_t shared_bytes; /* dynamic; may be above 48 KiB, but every sm_80 or later has room */
} format_entry;

#endif
