/* The loops that CPU schedules are made of. */
#ifndef WEIR_CODEGEN_CPU_LOOPS_H
#define WEIR_CODEGEN_CPU_LOOPS_H

#include "codegen/lower.h"
#include "codegen/target.h"

enum { CPU_CACHE_LINE = 64 };

typedef enum lane_use {
    LANES_ALONG,  /* the last axes of the result */
    LANES_NARROW, /* the same, one register at a time, which can be permuted */
    LANES_INSIDE, /* one result at a time, which leaves the lanes to any reduction */
    LANES_ACROSS, /* the axis before those, until the store */
    LANES_DEALT,  /* the axis before a very short last one */
} lane_use;

/* One way to run a map or row group. Each is built, and the cheapest is kept. */
typedef struct loop_choice {
    int merged_axes; /* how many of the last axes one loop walks */
    lane_use lanes;
} loop_choice;

typedef struct cpu_kernel cpu_kernel;

typedef void index_body(cpu_kernel *c, const expr *index, void *context);
typedef void position_body(cpu_kernel *c, const ir_position *at, void *context);

struct cpu_kernel {
    lowering l; /* first, so that its callback can find the rest */
    const cpu_target *target;
    loop_choice choice;
    map trips; /* kir_value of a `for` or `if` -> how often it typically runs, as a double */
    position_body *meanwhile; /* if set, runs beside each step of a reduction */
};

/* Opens a loop that typically runs `trips` times, and that the caller closes with kir_end. */
kir_value cpu_for(cpu_kernel *c, kir_value first, kir_value end, const expr *trips);

/* Opens the loop over this call's share of `count` tiles, and returns the tile. */
const expr *cpu_for_tiles(cpu_kernel *c, const expr *count);

/* Opens a loop over [first, end), and returns its index, which the caller knows is below `limit`.
 */
const expr *cpu_for_range(cpu_kernel *c, const expr *first, const expr *end, const expr *limit);

typedef struct index_range {
    const expr *first, *end;
} index_range;

/* This call's share of `count` tiles, which is never empty. */
index_range cpu_tile_range(cpu_kernel *c, const expr *count);

/* For tiles that come in `count` spans of `size`: opens the loop over the spans that *tiles has a
 * part of, returns the span, and leaves that part in *tiles, counted from the span's start. */
const expr *cpu_for_spans(cpu_kernel *c, index_range *tiles, const expr *count, const expr *size);

/* Fills scratch with at least this many bytes of zeros. */
kir_value cpu_zeros(cpu_kernel *c, int64_t bytes);

/* Runs `body` for each index below `extent`, in the current lanes. A short loop is unrolled. */
void cpu_repeat(cpu_kernel *c, const expr *extent, index_body *body, void *context);

/* How many lanes suit a loop over `extent` elements of this group. */
int cpu_lanes_for(const cpu_kernel *c, const expr *extent);

/* Runs `body` on every vector of an axis, the last one masked if it is partial. */
void cpu_vector_loop(cpu_kernel *c, const expr *extent, int lanes, index_body *body, void *context);

/* The same for one chunk of the axis, which has `chunk_vectors` vectors. */
void cpu_vector_chunk(cpu_kernel *c, const expr *extent, int lanes, const expr *chunk,
                      int64_t chunk_vectors, index_body *body, void *context);

/* The same for a range of chunks. */
void cpu_vector_chunks(cpu_kernel *c, const expr *extent, int lanes, index_range chunks,
                       int64_t chunk_vectors, index_body *body, void *context);

/* Loops over some axes of a node. The last few may be merged into one loop over vectors. */
typedef struct loop_nest {
    const ir_node *node;
    const expr *axes[WEIR_MAX_RANK]; /* NULL where the nest is to supply the index */
    int first_merged;                /* the rank, if there is no vector loop */
    const expr *extent;              /* of the vector loop */
    int lanes;
} loop_nest;

/* Chooses the vector loop, if the last axis is free and `may_vectorise`. */
void cpu_plan_nest(const cpu_kernel *c, loop_nest *nest, bool may_vectorise);
void cpu_run_nest(cpu_kernel *c, const loop_nest *nest, position_body *body, void *context);

/* The position whose axes from `first_merged` on are `index` unflattened. */
ir_position cpu_merged_position(const cpu_kernel *c, const ir_node *node, const expr *const *axes,
                                int first_merged, const expr *index);

/* A position_body that stores the group's value. */
void cpu_store_result(cpu_kernel *c, const ir_position *at, void *context);

/* ---- Schedules ---------------------------------------------------------------------------- */

kir_value cpu_reduce(lowering *l, const ir_node *node, const ir_position *at);

void cpu_schedule_map(cpu_kernel *c);
void cpu_schedule_squares(cpu_kernel *c);
bool cpu_can_interleave(const fusion_group *group);
void cpu_schedule_interleave(cpu_kernel *c);
void cpu_schedule_serial(cpu_kernel *c);
void cpu_schedule_rows(cpu_kernel *c);
void cpu_schedule_product(cpu_kernel *c);
void cpu_schedule_attention(cpu_kernel *c);
void cpu_schedule_winograd(cpu_kernel *c);
void cpu_schedule_depthwise(cpu_kernel *c);

#endif
