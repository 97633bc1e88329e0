/* What GPU schedules are made of: blocks, teams of threads, and the versions of a kernel. */
#ifndef WEIR_CODEGEN_CUDA_THREADS_H
#define WEIR_CODEGEN_CUDA_THREADS_H

#include "codegen/cuda/schedule.h"
#include "ir/kernel_gpu.h"

enum {
    GPU_THREADS = 256,           /* of a block, as a rule */
    GPU_VECTOR_BYTES = 16,       /* the most that one instruction of a thread moves */
    GPU_SHARED_BYTES = 99 << 10, /* what a block may have on every sm_80 or later */
    GPU_PROCESSORS = 128,        /* about how many a large GPU has */
};

typedef struct gpu_scheduler {
    arena *arena;
    const ir_graph *g;
    const fusion_group *group;
    const cuda_target *target;
    lowering_list versions;
} gpu_scheduler;

/* Threads that share the terms of each reduction. Both numbers are powers of two. */
typedef struct gpu_team {
    int size;
    int spacing; /* between the numbers of its threads, which is below a warp unless it is alone */
} gpu_team;

typedef struct gpu_kernel {
    lowering l; /* first, so that its callback can find the rest */
    int thread_count, shared_bytes;
    const expr *thread; /* in the block */
    gpu_team team;      /* for the next reduction; a thread is alone while it runs a team's loop */
    bool has_adjacent_terms; /* in memory, so a team loop takes vectors of them */
    int most_lanes;          /* of those vectors */
    bool is_probe;           /* then they have the most, whatever suits their extent */
} gpu_kernel;

/* ---- Kernels and their versions ----------------------------------------------------------- */

/* In an arena of its own, so that a trial can be freed. */
gpu_kernel *gpu_begin(const gpu_scheduler *s, const char *name, int thread_count);

/* Gives the kernel `count` blocks, and returns this one's number. */
const expr *gpu_blocks(gpu_kernel *c, const expr *count);

/* Makes the kernel a version that runs when a condition, which is an expression of 0 or 1, is 1. */
void gpu_finish(gpu_scheduler *s, gpu_kernel *c, const expr *when);

/* Conditions. */
const expr *gpu_at_most(const ir_graph *g, const expr *a, const expr *b);
const expr *gpu_both(const ir_graph *g, const expr *a, const expr *b);
const expr *gpu_not(const ir_graph *g, const expr *condition);

/* Sets aside shared memory, and returns its aligned address. */
kir_value gpu_shared(gpu_kernel *c, int bytes);

/* ---- Indices ------------------------------------------------------------------------------ */

/* `index`, or else limit - 1 if it is past that, as a symbol. Threads with no work of their own
 * must still meet the others at barriers, so they repeat another's. Sets *out_is_real, unless NULL,
 * as lower_within does. */
const expr *gpu_clamped(gpu_kernel *c, const expr *index, const expr *limit,
                        kir_value *out_is_real);

/* kir_if and kir_end, unless `condition` is KIR_NO_VALUE. */
void gpu_begin_if(gpu_kernel *c, kir_value condition);
void gpu_end_if(gpu_kernel *c, kir_value condition);

/* The position whose axes in `merged`, a bit for each, are `index` unflattened. */
ir_position gpu_merged_position(const ir_graph *g, const ir_node *node, const expr *const *axes,
                                uint32_t merged, const expr *index);

/* How many lanes fill a vector of the group's largest tensor, and how many suit an extent. */
int gpu_most_lanes(const gpu_scheduler *s);
int gpu_lanes_for(const ir_graph *g, const expr *extent, int most);

/* lower_enter_lanes, which it tells whether the last vector may be partial. */
const expr *gpu_enter_lanes(gpu_kernel *c, const expr *extent, const expr *vector, int lanes);

/* ---- Teams -------------------------------------------------------------------------------- */

/* Of this thread, in c->team; and of that team, in the block. */
const expr *gpu_member(const gpu_kernel *c);
const expr *gpu_team_number(const gpu_kernel *c);

/* `is_real` is false in a thread that only repeats another's index. */
typedef void gpu_body(gpu_kernel *c, const expr *index, kir_value is_real, void *context);

/* Deals the vectors of an extent out among the team. With one lane, the current lanes go on. A
 * short loop is unrolled, so that a later one over the same extent finds its values in registers.
 */
void gpu_team_loop(gpu_kernel *c, const expr *extent, int lanes, gpu_body *body, void *context);

/* Combines each member's `x`, and gives all of them the same result. Not for use in a loop, unless
 * the team is within a warp. */
kir_value gpu_across_team(gpu_kernel *c, ir_op combine, kir_value x);

/* Adjacent threads, for an extent that they read together. */
typedef struct gpu_team_version {
    gpu_team team;
    int thread_count;
    const expr *when;
} gpu_team_version;

enum { GPU_TEAM_VERSIONS = 2 };

void gpu_choose_teams(const gpu_scheduler *s, const expr *extent, const expr *when,
                      gpu_team_version out_versions[GPU_TEAM_VERSIONS]);

/* ---- Schedules. Those that take `when` add versions only for the sizes that meet it. ------- */

kir_value gpu_reduce(lowering *l, const ir_node *node, const ir_position *at);

/* A kernel that runs `store` at each position of the group's value. */
typedef void gpu_store(lowering *l, const ir_position *at);
gpu_kernel *gpu_build_map(gpu_scheduler *s, const char *name, gpu_store *store);

void gpu_schedule_map(gpu_scheduler *s, const expr *when);
void gpu_schedule_rows(gpu_scheduler *s);
void gpu_schedule_scatter(gpu_scheduler *s);
void gpu_schedule_scan(gpu_scheduler *s);
void gpu_schedule_product(gpu_scheduler *s);
void gpu_schedule_attention(gpu_scheduler *s);

#endif
