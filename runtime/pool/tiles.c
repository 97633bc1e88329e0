/* Shares the tiles of one task among threads.
 *
 * The tiles are cut into one contiguous lane per thread. A seat always starts on the lane of its
 * own number, so from one launch to the next it meets the data that is already in its cache. It
 * takes shrinking chunks from the front of that lane, and then from the backs of the others.
 *
 * There is no joining or leaving. A claim is valid for whatever task the board holds at that
 * moment, and the task cannot finish until the claimer has reported, so only then is it read. */
#include "runtime/pool/internal.h"

#include <math.h>

enum {
    LEAST_CHUNK_NS = 1000, /* a smaller chunk is not worth its claim */
    FINEST_CUT = 256,      /* of a lane: a finer one evens out less than it costs */
    SETUP_SHARE = 64,      /* a chunk's work is at least this many times its setup */
    REPORT_NS = 40,        /* what one more lane adds, to open it and to report on it */
    TEAM_LANES = 8,
    LONG_TASK_NS = 1000000,
    PATIENCE_POLLS = 64,
    BOARD_TAKEN = 1,
    BOARD_FAILED = 2,
};

/* Units are tiles, or groups of them where a count of tiles would not fit in 32 bits. */
typedef struct {
    uint64_t first, end;
} chunk;

static uint64_t pack(chunk c)
{
    return c.first << 32 | c.end;
}

/* Cuts half of `rest` off one of its ends, or all of it rather than leave a scrap. */
static chunk cut(chunk *rest, uint64_t least, bool from_front)
{
    uint64_t size = rest->end - rest->first;
    if (size >= 2 * least)
        size -= size / 2;
    if (from_front) {
        rest->first += size;
        return (chunk){rest->first - size, rest->first};
    }
    rest->end -= size;
    return (chunk){rest->end, rest->end + size};
}

static bool claim(lane *l, uint64_t least, bool from_front, chunk *out_chunk)
{
    for (;;) {
        uint64_t old = sync_load(&l->unclaimed);
        chunk rest = {old >> 32, old & UINT32_MAX};
        if (rest.first == rest.end)
            return false;
        *out_chunk = cut(&rest, least, from_front);
        /* (B) Acquire, pairs with (A). */
        if (sync_replace(&l->unclaimed, old, pack(rest)))
            return true;
    }
}

/* One thread's walk over the lanes. They never refill, so it passes each one once. */
typedef struct {
    board *board;
    uint64_t notice, least_claim;
    uint64_t position, passed;
} tour;

static uint64_t lane_count_of(uint64_t notice)
{
    return notice & UINT32_MAX;
}

static tour start_tour(board *b, const seat *s, uint64_t notice)
{
    uint64_t number = (uint64_t)s->number, lane_count = lane_count_of(notice);
    /* A guest in a high seat woke workers for all lanes but the last. */
    uint64_t home = number >= lane_count && s->awaited ? lane_count - 1 : number % lane_count;
    return (tour){b, notice, sync_load(&b->least_claim), home, 0};
}

static bool claim_here(const tour *t, chunk *out_chunk)
{
    return claim(&t->board->lanes[t->position], t->least_claim, t->passed == 0, out_chunk);
}

/* Gives up as soon as the task has finished, since the next is probably on offer. */
static bool claim_further(tour *t, chunk *out_chunk)
{
    uint64_t lane_count = lane_count_of(t->notice);
    while (++t->passed < lane_count && sync_load(&t->board->notice) == t->notice) {
        t->position = t->position + 1 == lane_count ? 0 : t->position + 1;
        if (claim_here(t, out_chunk))
            return true;
    }
    return false;
}

/* ---- Working ------------------------------------------------------------------------------ */

/* Consumes `failure`, and keeps it if it is the earliest so far. */
static void keep_earliest(lane *record, weir_status failure, int64_t tile)
{
    if (record->failure && record->failed_tile < tile) {
        weir_status_free(failure);
        return;
    }
    weir_status_free(record->failure);
    record->failure = failure;
    record->failed_tile = tile;
}

static weir_status collect_failure(board *b, int seat_count)
{
    lane earliest = {0};
    for (int i = 0; i < seat_count; i++) {
        if (b->lanes[i].failure)
            keep_earliest(&earliest, b->lanes[i].failure, b->lanes[i].failed_tile);
        b->lanes[i].failure = NULL;
    }
    return earliest.failure;
}

/* Reports that meet on one cache line wait for each other, so many lanes form teams, and only the
 * last report of each team goes on to the board. True for the last of all.
 * (C) Each report releases its tiles and failures, and the last acquires them all. */
static bool report(board *b, uint64_t position, int64_t units)
{
    if (b->team_count == 1)
        return sync_add(&b->unreported, -units) == 0;
    lane *first = &b->lanes[position - position % TEAM_LANES];
    return sync_add(&first->unreported, -units) == 0 && sync_count_down(&b->unreported);
}

/* Computes `c`, which this thread has claimed, and what else it can of that lane. True if that ends
 * the task. Tiles are still computed after a failure, since an earlier one may fail too, and that
 * is the one that one thread finds. */
static bool work_on_lane(seat *s, const tour *route, chunk c)
{
    board *b = route->board;
    tiled_task *t = b->task;
    int64_t tile_count = b->tile_count, tiles_per_unit = b->tiles_per_unit, units_done = 0;
    int64_t start = b->is_traced ? trace_now() : 0, tiles_done = 0;
    do {
        int64_t first = (int64_t)c.first * tiles_per_unit;
        int64_t end = min_i64((int64_t)c.end * tiles_per_unit, tile_count);
        weir_status failure = t->compute(t, s, first, end);
        if (failure) {
            keep_earliest(&b->lanes[s->number], failure, first);
            sync_store(&b->flags, BOARD_TAKEN | BOARD_FAILED);
        }
        units_done += (int64_t)(c.end - c.first);
        tiles_done += end - first;
    } while (claim_here(route, &c));
    if (start)
        trace_step((struct step_state *)t, start, tiles_done,
                   route->passed ? (int)route->position : -1);
    return report(b, route->position, units_done);
}

/* Reports after each lane, so that the last thread does not search them all before it goes on. */
static task *work_on(seat *s, tour route, chunk c)
{
    while (!work_on_lane(s, &route, c))
        if (!claim_further(&route, &c))
            return NULL;

    board *b = route.board;
    tiled_task *t = b->task;
    weir_status status =
        sync_load(&b->flags) & BOARD_FAILED ? collect_failure(b, s->pool->thread_count) : NULL;
    sync_store(&b->notice, 0);
    sync_store_release(&b->flags, 0); /* (D) Release, pairs with (E). */
    return t->finish(t, s, status);
}

/* Unless `anywhere`, passes over boards that have no lane for this seat, and says so. */
static task *visit_boards(seat *s, bool anywhere, bool *out_has_passed)
{
    const weir_pool *pool = s->pool;
    for (uint64_t i = 0; i < sync_load(&pool->boards_used); i++) {
        board *b = &pool->boards[i];
        /* Acquire, pairs with the store in open_board, which follows the making of the lanes. */
        uint64_t notice = sync_load_acquire(&b->notice);
        if (!notice)
            continue;
        if (!anywhere && (uint64_t)s->number >= lane_count_of(notice)) {
            *out_has_passed = true;
            continue;
        }
        tour route = start_tour(b, s, notice);
        chunk c;
        task *next =
            claim_here(&route, &c) || claim_further(&route, &c) ? work_on(s, route, c) : NULL;
        if (next)
            return next;
    }
    return NULL;
}

task *tiles_help(seat *s, uint64_t news)
{
    /* With several jobs about, the seats that own the lanes may well be busy. */
    bool anywhere = s->awaited || sync_load(&s->pool->sharing) > 1, has_passed = false;
    task *next = visit_boards(s, anywhere, &has_passed);
    if (next || !has_passed)
        return next;

    /* Otherwise, leave a short task to them. */
    for (int i = 0; i < PATIENCE_POLLS; i++) {
        if (sync_load(&s->pool->tile_news) != news)
            return NULL;
        sync_pause();
    }
    return visit_boards(s, true, &has_passed);
}

/* ---- Offering ----------------------------------------------------------------------------- */

/* NULL if there is none or no memory, which only costs the help. */
static board *take_board(weir_pool *pool)
{
    for (uint64_t i = 0; i < (uint64_t)pool->thread_count; i++) {
        board *b = &pool->boards[i];
        /* (E) Acquire, pairs with (D): the last task's threads are done with the board. */
        if (sync_load(&b->flags) || !sync_replace(&b->flags, 0, BOARD_TAKEN))
            continue;
        if (!b->lanes)
            b->lanes = allocate_lines((size_t)pool->thread_count * sizeof(lane));
        if (!b->lanes) {
            sync_store_release(&b->flags, 0);
            return NULL;
        }
        for (uint64_t used; (used = sync_load(&pool->boards_used)) <= i;)
            sync_replace(&pool->boards_used, used, i + 1);
        return b;
    }
    return NULL;
}

static uint64_t least_claim(uint64_t units, uint64_t lane_count, effort cost)
{
    int64_t least = max_i64(LEAST_CHUNK_NS, cost.offered / (int64_t)lane_count / FINEST_CUT);
    least = min_i64(max_i64(least, SETUP_SHARE * cost.setup), cost.offered);
    return (uint64_t)max_i64(1, (int64_t)units * least / cost.offered);
}

static void count_unreported(board *b, uint64_t units, uint64_t lane_count)
{
    b->team_count = (uint32_t)ceil_div((int64_t)lane_count, TEAM_LANES);
    sync_store(&b->unreported, b->team_count == 1 ? units : b->team_count);
    for (uint64_t first = 0; b->team_count > 1 && first < lane_count; first += TEAM_LANES) {
        uint64_t end = first + TEAM_LANES < lane_count ? first + TEAM_LANES : lane_count;
        sync_store(&b->lanes[first].unreported,
                   units * end / lane_count - units * first / lane_count);
    }
}

/* Keeps a first chunk back for this thread, so that the task cannot finish while it is offered. */
static chunk open_board(board *b, const seat *s, uint64_t lane_count, effort cost, tour *out_route)
{
    b->tiles_per_unit = (uint32_t)(b->tile_count >> 31) + 1;
    uint64_t units = (uint64_t)ceil_div(b->tile_count, b->tiles_per_unit);
    count_unreported(b, units, lane_count);
    sync_store(&b->least_claim, least_claim(units, lane_count, cost));
    uint64_t notice = (uint64_t)++b->task_count << 32 | lane_count;
    *out_route = start_tour(b, s, notice);
    chunk kept = {0}, share = {0};
    for (uint64_t i = 0; i < lane_count; i++) {
        share = (chunk){share.end, units * (i + 1) / lane_count};
        chunk rest = share;
        if (i == out_route->position)
            kept = cut(&rest, out_route->least_claim, true);
        /* (A) Release, pairs with (B): a claimer sees the board, and the inputs of its tiles. */
        sync_store_release(&b->lanes[i].unclaimed, pack(rest));
    }
    /* Last, or a helper could find its own lane still empty, and take half of another's. */
    sync_store_release(&b->notice, notice);
    return kept;
}

static int64_t choose_lane_count(const weir_pool *pool, int64_t tile_count, int64_t work)
{
    if (pool->thread_count == 1 || work < WORTH_SHARING_NS)
        return 1;
    /* While jobs are queued, no thread will be free in time for a short task. */
    if (work < LONG_TASK_NS && sync_load(&pool->queued))
        return 1;
    /* n lanes take work / n + n * REPORT_NS, which is least at this n. */
    int64_t best = (int64_t)sqrt((double)work / REPORT_NS);
    return min_i64(min_i64(best, work / LEAST_CHUNK_NS), min_i64(tile_count, pool->thread_count));
}

task *tiles_run(seat *s, job *j, tiled_task *t, int64_t tile_count, effort cost)
{
    weir_pool *pool = s->pool;
    int64_t lane_count = choose_lane_count(pool, tile_count, cost.offered);
    board *b = lane_count > 1 ? take_board(pool) : NULL;
    if (!b) {
        int64_t start = j->trace_number ? trace_now() : 0;
        weir_status status = tile_count ? t->compute(t, s, 0, tile_count) : NULL;
        if (start)
            trace_step((struct step_state *)t, start, tile_count, -1);
        return t->finish(t, s, status);
    }

    job_begin_sharing(j);
    b->task = t;
    b->is_traced = j->trace_number != 0;
    b->tile_count = tile_count;
    tour route;
    chunk first = open_board(b, s, (uint64_t)lane_count, cost, &route);
    sync_add(&pool->tile_news, 1);
    uint64_t thread_count = (uint64_t)lane_count * sync_load(&pool->sharing);
    seat_recruit(s, thread_count - (s->awaited != NULL), cost);
    return work_on(s, route, first);
}
