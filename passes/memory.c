/* Assigns arena memory in two ways and keeps the smaller: slots that pass from buffer to buffer,
 * which suit any sizes and any number of steps, and offsets packed largest first.
 *
 * Safety never depends on the choice, since each handover of memory gets its edges. The choice
 * only looks for handovers whose edges delay nothing. */
#include "passes/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    NOMINAL_SIZE = 128, /* what a symbol is taken to be */
    SLACK_LIMIT = 8,    /* a buffer does not tie up a slot more than this many times its size */
    IDLE_LIMIT = 64,    /* this many idle slots show that there is parallel work to spare */
    PACK_LIMIT = 1024,  /* packing takes quadratic time */
};

typedef struct lifetime lifetime;
struct lifetime {
    storage *buffer;
    const expr *bytes;
    int64_t size;           /* an estimate, unless `bytes` is constant */
    const step_list *users; /* those that finish with it last */
    int64_t first, last;    /* positions */
    int64_t start, finish;  /* times */
    size_t slot;
    const lifetime *previous; /* in the slot */
    int64_t offset;           /* when packed */
};

typedef VEC(lifetime *) lifetime_list;

/* ---- Lifetimes ---------------------------------------------------------------------------- */

typedef struct estimator {
    arena *arena;
    map values; /* symbol or size -> int64_t */
} estimator;

static void assume_nominal(void *context, const expr *symbol)
{
    estimator *e = context;
    int64_t value = clamp_i64(NOMINAL_SIZE, symbol->low, symbol->high);
    map_put_pointer(e->arena, &e->values, symbol, ARENA_COPY(e->arena, int64_t, &value, 1));
}

static int64_t estimate(estimator *e, const expr *bytes)
{
    int64_t *size = map_get_pointer(&e->values, bytes);
    if (!size) {
        size = ARENA_NEW(e->arena, int64_t);
        expr_visit_symbols(e->arena, bytes, assume_nominal, e);
        if (!expr_evaluate(bytes, &e->values, size))
            *size = FORMAT_MAX_SIZE;
        map_put_pointer(e->arena, &e->values, bytes, size);
    }
    return clamp_i64(*size, 0, FORMAT_MAX_SIZE);
}

static lifetime *lifetime_of(estimator *e, const ir_graph *g, storage *s)
{
    lifetime *l = ARENA_NEW(e->arena, lifetime);
    const expr *lines =
        expr_ceil_div(g->exprs, byte_count(g, s->node), ir_size(g, FORMAT_ALIGNMENT));
    l->buffer = s;
    l->bytes = expr_scale(g->exprs, lines, FORMAT_ALIGNMENT);
    l->size = estimate(e, l->bytes);
    l->first = l->start = INT64_MAX;
    for (size_t i = 0; i < s->writers.count; i++) {
        l->first = min_i64(l->first, s->writers.items[i]->position);
        l->start = min_i64(l->start, s->writers.items[i]->start);
    }
    l->users = s->readers.count ? &s->readers : &s->writers;
    l->last = s->outlives_stage ? INT64_MAX : 0;
    for (size_t i = 0; i < l->users->count; i++) {
        l->last = max_i64(l->last, l->users->items[i]->position);
        l->finish = max_i64(l->finish, l->users->items[i]->finish);
    }
    return l;
}

/* Whether `newer` can take over the memory of `older` without waiting for it. */
static bool follows(const lifetime *older, const lifetime *newer)
{
    return older->last < newer->first && older->finish <= newer->start;
}

static void hand_over(arena *a, const lifetime *older, const lifetime *newer)
{
    order_after(a, older->users, &newer->buffer->writers);
}

/* Only a call writes several buffers, so the nodes rarely have to break a tie. */
static int compare_by(int64_t a_key, int64_t b_key, const lifetime *a, const lifetime *b)
{
    if (a_key != b_key)
        return a_key < b_key ? -1 : 1;
    if (a->first != b->first)
        return a->first < b->first ? -1 : 1;
    uint32_t a_id = a->buffer->node->id, b_id = b->buffer->node->id;
    return (a_id > b_id) - (a_id < b_id);
}

static int by_birth(const void *left, const void *right)
{
    return compare_by(0, 0, *(lifetime *const *)left, *(lifetime *const *)right);
}

static int by_death(const void *left, const void *right)
{
    const lifetime *a = *(lifetime *const *)left, *b = *(lifetime *const *)right;
    return compare_by(a->last, b->last, a, b);
}

static int by_falling_size(const void *left, const void *right)
{
    const lifetime *a = *(lifetime *const *)left, *b = *(lifetime *const *)right;
    return compare_by(b->size, a->size, a, b);
}

static lifetime **sorted(arena *a, const lifetime_list *all, int (*by)(const void *, const void *))
{
    lifetime **items = ARENA_COPY(a, lifetime *, (const void *)all->items, all->count);
    qsort((void *)items, all->count, sizeof(lifetime *), by);
    return items;
}

/* ---- Slots -------------------------------------------------------------------------------- */

typedef struct slot_pool {
    int64_t *sizes; /* by slot */
    size_t count;
    lifetime **idle; /* [oldest, end): the last occupant of each idle slot, in order of release */
    size_t oldest, end;
} slot_pool;

/* A slot that fits beats one that must grow; then the nearer size wins. */
static bool is_better_slot(int64_t size, int64_t rival, int64_t needed)
{
    if ((size >= needed) != (rival >= needed))
        return size >= needed;
    return size >= needed ? size < rival : size > rival;
}

/* Returns the last occupant of the slot taken, or NULL if none suits. Of equal slots it takes the
 * one released last, which is the likeliest to be in cache. */
static const lifetime *take_idle_slot(slot_pool *pool, const lifetime *l)
{
    bool crowded = pool->end - pool->oldest >= IDLE_LIMIT;
    size_t best = pool->end;
    for (size_t i = pool->end; i-- > (crowded ? pool->end - IDLE_LIMIT : pool->oldest);) {
        int64_t size = pool->sizes[pool->idle[i]->slot];
        if (follows(pool->idle[i], l) && size <= SLACK_LIMIT * l->size &&
            (best == pool->end ||
             is_better_slot(size, pool->sizes[pool->idle[best]->slot], l->size)))
            best = i;
    }
    if (best == pool->end)
        return crowded ? pool->idle[pool->oldest++] : NULL;

    const lifetime *taken = pool->idle[best];
    pool->end--;
    memmove((void *)&pool->idle[best], (const void *)&pool->idle[best + 1],
            (pool->end - best) * sizeof(lifetime *));
    return taken;
}

static slot_pool choose_slots(arena *a, const lifetime_list *born)
{
    slot_pool pool = {
        .sizes = ARENA_ARRAY(a, int64_t, born->count),
        .idle = ARENA_ARRAY(a, lifetime *, born->count),
    };
    lifetime **dying = sorted(a, born, by_death);
    for (size_t i = 0; i < born->count; i++) {
        lifetime *l = born->items[i];
        while ((*dying)->last < l->first) /* stops at `l`, if not before */
            pool.idle[pool.end++] = *dying++;
        l->previous = take_idle_slot(&pool, l);
        l->slot = l->previous ? l->previous->slot : pool.count++;
        pool.sizes[l->slot] = max_i64(pool.sizes[l->slot], l->size);
    }
    return pool;
}

static slot_list use_slots(arena *a, const lifetime_list *born, size_t count)
{
    slot_list slots = {ARENA_ARRAY(a, slot_sizes, count), count, count};
    map listed = {0};
    for (size_t i = 0; i < born->count; i++) {
        const lifetime *l = born->items[i];
        l->buffer->slot = (uint32_t)l->slot;
        if (l->previous)
            hand_over(a, l->previous, l);
        size_t key[] = {l->slot, l->bytes->id};
        if (!map_get(&listed, key, sizeof key)) {
            map_put(a, &listed, key, sizeof key, l);
            VEC_PUSH(a, &slots.items[l->slot], l->bytes);
        }
    }
    return slots;
}

/* ---- Packing ------------------------------------------------------------------------------ */

/* Puts each buffer, largest first, in the lowest gap among those that it must avoid. */
static int64_t choose_offsets(arena *a, const lifetime_list *born)
{
    lifetime **placed = sorted(a, born, by_falling_size); /* the first i are kept by offset */
    int64_t total = 0;
    for (size_t i = 0; i < born->count; i++) {
        lifetime *l = placed[i];
        for (size_t j = 0; j < i && placed[j]->offset < l->offset + l->size; j++)
            if (!follows(placed[j], l) && !follows(l, placed[j]))
                l->offset = max_i64(l->offset, placed[j]->offset + placed[j]->size);
        total = max_i64(total, l->offset + l->size);

        size_t j = i;
        for (; j > 0 && placed[j - 1]->offset > l->offset; j--)
            placed[j] = placed[j - 1];
        placed[j] = l;
    }
    return total;
}

/* Bytes of the arena, and the last buffer to have held them. */
typedef struct extent {
    int64_t begin, end;
    const lifetime *holder;
} extent;

static slot_list use_offsets(arena *a, const ir_graph *g, const lifetime_list *born, int64_t total)
{
    VEC(extent) held = {0};
    for (size_t i = 0; i < born->count; i++) {
        const lifetime *l = born->items[i];
        extent taken = {l->offset, l->offset + l->size, l};
        l->buffer->place = (uint64_t)l->offset;
        for (size_t j = held.count; j-- > 0;) {
            extent old = held.items[j];
            if (max_i64(old.begin, taken.begin) >= min_i64(old.end, taken.end))
                continue;
            hand_over(a, old.holder, l);
            held.items[j] = held.items[--held.count];
            if (old.begin < taken.begin)
                VEC_PUSH(a, &held, (extent){old.begin, taken.begin, old.holder});
            if (taken.end < old.end)
                VEC_PUSH(a, &held, (extent){taken.end, old.end, old.holder});
        }
        VEC_PUSH(a, &held, taken);
    }
    slot_list slots = {ARENA_NEW(a, slot_sizes), 1, 1};
    VEC_PUSH(a, slots.items, ir_size(g, total));
    return slots;
}

slot_list plan_memory(arena *a, const ir_graph *g, const stage *planned)
{
    estimator e = {.arena = a};
    lifetime_list born = {0};
    bool fixed = true;
    for (size_t i = 0; i < planned->buffers.count; i++) {
        if (planned->buffers.items[i]->kind != FORMAT_BUFFER_ARENA)
            continue;
        lifetime *l = lifetime_of(&e, g, planned->buffers.items[i]);
        fixed &= expr_is(l->bytes, l->size);
        VEC_PUSH(a, &born, l);
    }
    born.items = sorted(a, &born, by_birth);

    slot_pool pool = choose_slots(a, &born);
    if (fixed && born.count <= PACK_LIMIT) {
        int64_t slotted = 0, packed = choose_offsets(a, &born);
        for (size_t i = 0; i < pool.count; i++)
            slotted += pool.sizes[i];
        if (packed < slotted)
            return use_offsets(a, g, &born, packed);
    }
    return use_slots(a, &born, pool.count);
}
