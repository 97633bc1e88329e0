/* The built-ins `rank_boxes` and `list_boxes`: greedy non-maximum suppression, which they report in
 * two ways. */
#include "runtime/operators/builtin.h"
#include "runtime/operators/order.h"

#include <math.h>
#include <stdlib.h>

enum { BLOCK = 8 };

/* The boxes kept so far lie in blocks, so that a candidate meets several at once. */
typedef struct box_block {
    float x1[BLOCK], y1[BLOCK], x2[BLOCK], y2[BLOCK], area[BLOCK], group[BLOCK];
} box_block;

typedef struct suppression {
    const float *boxes, *scores, *groups;
    int64_t batch, classes, count, limit;
    float most_overlap, least_score;
    keyed *list;
    box_block *kept;
} suppression;

static float lesser(float a, float b)
{
    return b < a ? b : a;
}

static float greater(float a, float b)
{
    return a < b ? b : a;
}

static float area_of(const float *box)
{
    return (box[2] - box[0]) * (box[3] - box[1]);
}

static bool is_suppressed(const suppression *s, int64_t kept_count, const float *box, float group)
{
    float area = area_of(box);
    for (int64_t first = 0; first < kept_count; first += BLOCK) {
        const box_block *b = &s->kept[first / BLOCK];
        int hits = 0;
#pragma GCC unroll 1 /* or gcc unrolls it, and then makes no vectors */
        for (int i = 0; i < BLOCK; i++) {
            float width = lesser(box[2], b->x2[i]) - greater(box[0], b->x1[i]);
            float height = lesser(box[3], b->y2[i]) - greater(box[1], b->y1[i]);
            float shared = width * height, overlap = shared / (area + b->area[i] - shared);
            hits +=
                (width > 0) & (height > 0) & (overlap > s->most_overlap) & (group == b->group[i]);
        }
        if (hits)
            return true;
    }
    return false;
}

static void keep(const suppression *s, int64_t place, const float *box, float group)
{
    box_block *b = &s->kept[place / BLOCK];
    int64_t i = place % BLOCK;
    if (i == 0)
        *b = (box_block){0}; /* an empty box overlaps nothing */
    b->x1[i] = box[0];
    b->y1[i] = box[1];
    b->x2[i] = box[2];
    b->y2[i] = box[3];
    b->area[i] = area_of(box);
    b->group[i] = group;
}

/* Leaves the boxes that one row of the scores keeps at the start of the list, and counts them. */
static int64_t suppress(const suppression *s, int64_t row)
{
    const float *scores = s->scores + row * s->count;
    int64_t candidates = 0, kept = 0, first_box = row / s->classes * s->count;
    bool takes_all = isnan(s->least_score);
    for (int64_t i = 0; i < s->count && s->limit > 0; i++)
        if (scores[i] > s->least_score || takes_all)
            s->list[candidates++] = (keyed){~order_key(WEIR_F32, scores, i), i};
    order_sort(s->list, s->list + s->count, candidates);

    for (int64_t i = 0; i < candidates && kept < s->limit; i++) {
        int64_t index = first_box + s->list[i].index;
        float group = s->groups ? s->groups[index] : 0;
        if (is_suppressed(s, kept, s->boxes + 4 * index, group))
            continue;
        keep(s, kept, s->boxes + 4 * index, group);
        s->list[kept++] = s->list[i];
    }
    return kept;
}

static weir_status begin(const weir_invocation *call, suppression *s)
{
    const weir_array *in = call->inputs;
    *s = (suppression){.boxes = in[0].data,
                       .scores = in[1].data,
                       .groups = in[2].dims[1] ? in[2].data : NULL,
                       .batch = in[1].dims[0],
                       .classes = in[1].dims[1],
                       .count = in[1].dims[2],
                       .most_overlap = *(const float *)in[3].data,
                       .least_score = *(const float *)in[4].data};
    if (s->groups && in[2].dims[1] != s->count)
        return status_new(WEIR_INVALID_ARGUMENT, "either each box has a group, or none has");
    int64_t room = view_element_count(&in[1]) ? s->count : 0;
    s->limit = clamp_i64(*(const int64_t *)in[5].data, 0, room);
    s->list = order_allocate(room);
    s->kept = malloc((size_t)(s->limit / BLOCK + 1) * sizeof *s->kept);
    return s->list && s->kept ? NULL : status_out_of_memory();
}

static weir_status end(const suppression *s, weir_status status)
{
    free(s->list);
    free(s->kept);
    return status;
}

weir_status builtin_rank_boxes(const weir_invocation *call)
{
    suppression s;
    weir_status status = begin(call, &s);
    int64_t *places = call->outputs[0].data, width = call->outputs[0].dims[2];
    s.limit = min_i64(s.limit, width);
    for (int64_t row = 0; !status && width && row < s.batch * s.classes; row++) {
        int64_t kept = suppress(&s, row);
        for (int64_t i = 0; i < width; i++)
            *places++ = i < kept ? s.list[i].index : -1;
    }
    return end(&s, status);
}

weir_status builtin_list_boxes(const weir_invocation *call)
{
    suppression s;
    weir_status status = begin(call, &s);
    int64_t *triples = call->outputs[0].data, room = call->outputs[0].dims[0], total = 0;
    for (int64_t row = 0; !status && s.limit && row < s.batch * s.classes; row++) {
        int64_t kept = suppress(&s, row);
        for (int64_t i = 0; i < kept && total < room; i++, total++) {
            *triples++ = row / s.classes;
            *triples++ = row % s.classes;
            *triples++ = s.list[i].index;
        }
    }
    *(int64_t *)call->outputs[1].data = total;
    return end(&s, status);
}
