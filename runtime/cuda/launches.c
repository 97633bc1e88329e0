/* Launches each segment, a series of kernels with nothing between them. Once its sizes have come
 * twice it is replayed as a graph, in which only the kernels whose addresses changed are updated.
 *
 * Graphs are built node by node: capturing a stream would restrict the process's other threads. */
#include "runtime/cuda/internal.h"
#include "runtime/launch.h"
#include "runtime/sizes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_LAUNCHES = 256, /* in a segment */
    MIN_REPLAYED = 3,   /* Fewer are launched as quickly one by one. */
    SIZES_KEPT = 4,
    REPLAY_COST = 16, /* towards the run's `queued` */
};

typedef struct {
    uint64_t key; /* a hash of the sizes, or 0 if there is no graph */
    cu_graph graph;
    cu_graph_exec exec;
    uint64_t *words; /* as the graph has them */
    cu_node *nodes;  /* by launch, in the same allocation; NULL where there are no blocks */
} replay;

struct segment {
    const step_state *steps;
    uint32_t count;
    bool may_fault;
    uint64_t recent_keys[SIZES_KEPT]; /* the latest first */
    replay replays[SIZES_KEPT];
    unsigned next_victim;
    size_t word_count;
    uint64_t words[]; /* for each launch, its number of blocks and then its argument */
};

/* A kernel with no buffer still has room for one. */
static size_t count_words(const step_state *step)
{
    const format_launch *launch = launch_of(step);
    return 1 + FORMAT_WORD_COUNT + (size_t)max_i64(launch->buffers.count, 1) + launch->dims.count;
}

static segment *make_segment(const step_state *steps, uint32_t most)
{
    segment head = {.steps = steps};
    for (; head.count < most && head.count < MAX_LAUNCHES; head.count++) {
        const step_state *step = &steps[head.count];
        if (step->row->kind != FORMAT_STEP_LAUNCH)
            break;
        head.word_count += count_words(step);
        head.may_fault |= launch_of(step)->faults.count != 0;
    }
    segment *s = calloc(1, sizeof *s + head.word_count * sizeof *s->words);
    if (s)
        *s = head;
    return s;
}

static void forget(replay *p, bool has_driver)
{
    if (has_driver && p->exec)
        driver.cuGraphExecDestroy(p->exec);
    if (has_driver && p->graph)
        driver.cuGraphDestroy(p->graph);
    free(p->words);
    *p = (replay){0};
}

void segment_free(segment *s, bool has_driver)
{
    for (size_t i = 0; s && i < SIZES_KEPT; i++)
        forget(&s->replays[i], has_driver);
    free(s);
}

/* ---- Arguments ---------------------------------------------------------------------------- */

static uint64_t mix(uint64_t key, uint64_t word)
{
    key = (key ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return key ^ key >> 29;
}

static weir_status refuse_blocks(int64_t count)
{
    if (count < 0)
        return sizes_refuse(count, "a kernel's tile count");
    return status_new(WEIR_UNSUPPORTED,
                      "these inputs give a kernel %" PRId64 " blocks; the limit is 2^31 - 1",
                      count);
}

static weir_status gather(const workspace *w, segment *s, uint64_t *out_key)
{
    const uint32_t *indices = w->e->indices;
    uint64_t key = 1, *word = s->words;
    for (const step_state *step = s->steps; step < s->steps + s->count; step++) {
        const format_launch *launch = launch_of(step);
        int64_t block_count = w->registers[launch->tile_count];
        if (block_count < 0 || block_count > INT32_MAX)
            return status_origin(refuse_blocks(block_count), w->e, step->row->origin);
        key = mix(key, *word++ = (uint64_t)block_count);
        word[FORMAT_WORD_FAULT] = gpu_address(w->cuda->fault.bytes);
        word[FORMAT_WORD_TAG] = (uint64_t)(step - w->steps) + 1;
        word += FORMAT_WORD_COUNT + !launch->buffers.count;
        for (uint32_t i = 0; i < launch->buffers.count; i++)
            *word++ = gpu_address(w->buffers[indices[launch->buffers.first + i]]);
        for (uint32_t i = 0; i < launch->dims.count; i++)
            key = mix(key, *word++ = (uint64_t)w->registers[indices[launch->dims.first + i]]);
    }
    *out_key = key | 1;
    return NULL;
}

/* `argument` is room for the list of one that the node points to. */
static cu_kernel_node describe(const cuda_run *r, const step_state *step, uint64_t *words,
                               void **argument)
{
    uint32_t kernel = launch_of(step)->kernel;
    const format_entry *entry = &r->w->e->entries[kernel];
    *argument = words + 1;
    return (cu_kernel_node){.function = r->code->functions[kernel],
                            .grid = {(unsigned)words[0], 1, 1},
                            .block = {entry->thread_count, 1, 1},
                            .shared_bytes = entry->shared_bytes,
                            .parameters = argument};
}

static weir_status check_launch(const step_state *step, cu_result result)
{
    return result ? status_origin(driver_check(result, "launch a kernel"), step->plan->workspace->e,
                                  step->row->origin)
                  : NULL;
}

/* ---- One by one --------------------------------------------------------------------------- */

static weir_status launch_each(cuda_run *r, segment *s)
{
    r->queued += s->count;
    uint64_t *words = s->words;
    for (const step_state *step = s->steps; step < s->steps + s->count; step++) {
        void *argument;
        cu_kernel_node k = describe(r, step, words, &argument);
        words += count_words(step);
        if (k.grid[0] == 0)
            continue;
        if (r->run->profile)
            launch_count_in_profile(step);
        TRY(timing_start(r, step->row->row));
        TRY(check_launch(step, driver.cuLaunchKernel(k.function, k.grid[0], 1, 1, k.block[0], 1, 1,
                                                     k.shared_bytes, r->lane->stream, k.parameters,
                                                     NULL)));
        TRY(timing_stop(r));
    }
    return NULL;
}

/* ---- Graphs ------------------------------------------------------------------------------- */

static weir_status build(const cuda_run *r, segment *s, replay *p)
{
    p->words = calloc(s->word_count + s->count, sizeof *p->words);
    if (!p->words)
        return status_out_of_memory();
    memcpy(p->words, s->words, s->word_count * sizeof *p->words);
    p->nodes = (cu_node *)(p->words + s->word_count);
    TRY(driver_check(driver.cuGraphCreate(&p->graph, 0), "make a graph"));

    const cu_node *last = NULL;
    uint64_t *words = s->words;
    for (uint32_t i = 0; i < s->count; words += count_words(&s->steps[i++])) {
        void *argument;
        cu_kernel_node k = describe(r, &s->steps[i], words, &argument);
        if (k.grid[0] == 0)
            continue;
        TRY(check_launch(&s->steps[i], driver.cuGraphAddKernelNode(&p->nodes[i], p->graph, last,
                                                                   last != NULL, &k)));
        last = &p->nodes[i];
    }
    return driver_check(driver.cuGraphInstantiateWithFlags(&p->exec, p->graph, 0), "make a graph");
}

/* Launches that are queued already keep their own arguments. */
static weir_status update(const cuda_run *r, segment *s, replay *p)
{
    size_t first = 0;
    for (uint32_t i = 0; i < s->count; first += count_words(&s->steps[i++])) {
        size_t bytes = count_words(&s->steps[i]) * sizeof *s->words;
        if (!p->nodes[i] || memcmp(p->words + first, s->words + first, bytes) == 0)
            continue;
        void *argument;
        cu_kernel_node k = describe(r, &s->steps[i], s->words + first, &argument);
        TRY(check_launch(&s->steps[i],
                         driver.cuGraphExecKernelNodeSetParams(p->exec, p->nodes[i], &k)));
        memcpy(p->words + first, s->words + first, bytes);
    }
    return NULL;
}

/* The graph for these sizes, or an empty place for one, or NULL if they do not deserve one. Only
 * sizes that come twice in a row push others out, since building costs many launches. */
static replay *choose_replay(segment *s, uint64_t key)
{
    bool is_repeat = s->recent_keys[0] == key, is_recent = false;
    replay *found = NULL, *empty = NULL;
    for (size_t i = SIZES_KEPT; i-- > 0;) {
        is_recent |= s->recent_keys[i] == key;
        s->recent_keys[i] = i ? s->recent_keys[i - 1] : key;
        found = s->replays[i].key == key ? &s->replays[i] : found;
        empty = s->replays[i].key ? empty : &s->replays[i];
    }
    if (found || empty || !is_repeat)
        return found || !is_recent ? found : empty;
    replay *victim = &s->replays[s->next_victim++ % SIZES_KEPT];
    forget(victim, true);
    return victim;
}

static weir_status launch_graph(cuda_run *r, segment *s, replay *p, uint64_t key)
{
    weir_status status = p->key ? update(r, s, p) : build(r, s, p);
    p->key = key;
    if (status) {
        forget(p, true);
        return status;
    }
    r->queued += REPLAY_COST;
    return check_launch(s->steps, driver.cuGraphLaunch(p->exec, r->lane->stream));
}

weir_status launches_queue(cuda_run *r)
{
    workspace *w = r->w;
    segment **place = &w->cuda->segments[current_step(r) - w->steps];
    if (!*place)
        *place = make_segment(current_step(r), r->plan->row->steps.count - r->position);
    segment *s = *place;
    if (!s)
        return status_out_of_memory();
    uint64_t key = 0;
    TRY(gather(w, s, &key));
    r->position += s->count;
    r->may_fault |= s->may_fault;
    replay *p = s->count >= MIN_REPLAYED && !r->run->profile ? choose_replay(s, key) : NULL;
    return p ? launch_graph(r, s, p, key) : launch_each(r, s);
}
