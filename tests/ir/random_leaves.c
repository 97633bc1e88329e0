/* Random sizes, elements, inputs and constants. */
#include "ir/eval/scalar.h"
#include "tests/ir/random_builder.h"

int64_t awkward_size(uint64_t *seed, int64_t least, int64_t most)
{
    static const int64_t small[] = {1,  1,  2,  2,  3,  3,  4,  5,  6,  7,  8,  9, 11,
                                    13, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65};
    static const int64_t large[] = {96, 97, 127, 128, 129, 200, 257, 300, 384, 513};
    if (least == 0 && random_between(seed, 0, 79) == 0)
        return 0;
    for (int attempt = 0; attempt < 20; attempt++) {
        int64_t size = random_between(seed, 0, 9) ? small[random_next(seed) % COUNT_OF(small)]
                                                  : large[random_next(seed) % COUNT_OF(large)];
        if (size >= least && size <= most)
            return size;
    }
    return max_i64(least, min_i64(most, 1));
}

static double random_real(uint64_t *seed, filling how)
{
    static const double special[] = {NAN,    INFINITY, -INFINITY, -0.0,   0.5,     2.5,   -1.5,
                                     127.75, -129,     256,       0x1p31, -0x1p63, 0x1p64};
    if (how.kind == FILL_UNIFORM)
        return how.magnitude * ((double)(random_next(seed) >> 11) * 0x1p-52 - 1);
    if (how.kind == FILL_WILD && random_between(seed, 0, 11) == 0)
        return special[random_next(seed) % COUNT_OF(special)];
    return how.magnitude * (double)random_between(seed, -8, 8) / 8;
}

static int64_t random_integer(uint64_t *seed, filling how, int64_t limit, weir_dtype dtype)
{
    if (how.kind == FILL_INDEX)
        return limit ? random_between(seed, -limit, limit - 1) : 0;
    if (dtype == WEIR_BOOL)
        return random_between(seed, 0, 1);
    if (how.kind != FILL_WILD || random_between(seed, 0, 2) == 0)
        return random_between(seed, dtype_is_signed_integer(dtype) ? -9 : 0, 9);
    if (random_between(seed, 0, 2) == 0)
        return scalar_identity(random_between(seed, 0, 1) ? IR_MIN : IR_MAX, dtype).integer;
    return (int64_t)random_next(seed);
}

void fill_randomly(uint64_t *seed, filling how, int64_t limit, weir_dtype dtype, void *data,
                   size_t count)
{
    for (size_t i = 0; i < count; i++)
        scalar_store(dtype, (char *)data + i * dtype_size(dtype),
                     dtype_is_float(dtype)
                         ? (scalar){.real = random_real(seed, how)}
                         : (scalar){.integer = random_integer(seed, how, limit, dtype)});
}

/* ---- Sizes -------------------------------------------------------------------------------- */

static int64_t size_at(const map *sizes, const expr *dim)
{
    int64_t size = 0;
    assert_true(expr_evaluate(dim, sizes, &size));
    return size;
}

int64_t least_of(const builder *b, const expr *dim)
{
    return size_at(&b->least, dim);
}

int64_t most_of(const builder *b, const expr *dim)
{
    return size_at(&b->most, dim);
}

int64_t most_elements(const builder *b, const ir_node *node, uint32_t axes)
{
    int64_t count = 1;
    for (int axis = 0; axis < node->rank; axis++)
        if (axes >> axis & 1)
            count *= max_i64(1, most_of(b, node->dims[axis]));
    return count;
}

static void put_size(builder *b, map *sizes, const expr *symbol, int64_t size)
{
    map_put_pointer(b->g->shared, sizes, symbol, ARENA_COPY(b->g->shared, int64_t, &size, 1));
}

void note_range(builder *b, const expr *symbol, int64_t least, int64_t most)
{
    if (symbol->kind != EXPR_SYMBOL || map_get_pointer(&b->most, symbol))
        return;
    put_size(b, &b->least, symbol, least);
    put_size(b, &b->most, symbol, most);
}

bool known_at_submit(const builder *b, const expr *dim)
{
    int64_t size;
    return expr_evaluate(dim, &b->inputs_most, &size);
}

static const expr *add_symbol(builder *b, input_symbol s)
{
    s.symbol = ir_named_dim(b->g, arena_printf(b->g->shared, "n%zu", b->symbols.count));
    VEC_PUSH(b->g->shared, &b->symbols, s);
    note_range(b, s.symbol, s.least, s.most);
    put_size(b, &b->inputs_most, s.symbol, s.most);
    return s.symbol;
}

static const expr *derive_symbol(builder *b, const expr *dim, bool may_be_one)
{
    return add_symbol(b, (input_symbol){.least = least_of(b, dim),
                                        .most = most_of(b, dim),
                                        .formula = dim,
                                        .may_be_one = may_be_one});
}

const expr *dim_or_one(builder *b, const expr *dim)
{
    return known_at_submit(b, dim) ? derive_symbol(b, dim, true) : ir_size(b->g, 1);
}

const expr *draw_old_dim(builder *b, int64_t most)
{
    if (b->symbols.count && chance(b, 25)) {
        const input_symbol *s = &b->symbols.items[draw(b, 0, (int64_t)b->symbols.count - 1)];
        if (s->declared && !s->formula && s->most <= most)
            return s->symbol;
    }
    return ir_size(b->g, awkward_size(&b->seed, 0, most));
}

const expr *draw_dim(builder *b, int64_t most)
{
    if (most < 2 || chance(b, 65))
        return draw_old_dim(b, most);
    most = awkward_size(&b->seed, 2, most);
    int64_t least = min_i64(most, DRAW_FROM(b, int64_t, 0, 0, 1, 5));
    return add_symbol(b, (input_symbol){.least = least, .most = most});
}

/* ---- Leaves ------------------------------------------------------------------------------- */

weir_dtype draw_dtype(builder *b)
{
    return DRAW_FROM(b, weir_dtype, WEIR_F32, WEIR_F32, WEIR_F64, WEIR_F16, WEIR_BF16, WEIR_BOOL,
                     WEIR_I8, WEIR_I16, WEIR_I32, WEIR_I32, WEIR_I64, WEIR_I64, WEIR_U8, WEIR_U16,
                     WEIR_U32, WEIR_U64);
}

void draw_permutation(builder *b, int rank, int *out_perm)
{
    for (int i = 0; i < rank; i++) {
        int j = (int)draw(b, 0, i);
        out_perm[i] = i;
        out_perm[i] = out_perm[j];
        out_perm[j] = i;
    }
}

/* The dim that an input has in place of `dim`. */
static const expr *declare_dim(builder *b, const expr *dim)
{
    if (expr_is_constant(dim))
        return dim;
    for (size_t i = 0; i < b->symbols.count; i++) {
        if (b->symbols.items[i].symbol == dim) {
            b->symbols.items[i].declared = true;
            return dim;
        }
    }
    return declare_dim(b, derive_symbol(b, dim, false));
}

static const ir_node *new_input(builder *b, weir_dtype dtype, int rank, const expr *const *dims,
                                filling how)
{
    ir_graph *g = b->g;
    const expr *declared[WEIR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        declared[axis] = declare_dim(b, dims[axis]);

    const ir_region *region = g->region;
    g->region = NULL;
    const ir_node *input =
        ir_input(g, arena_printf(g->shared, "x%zu", g->inputs.count), dtype, rank, declared);
    g->region = region;
    VEC_PUSH(g->shared, &b->fillings, how);
    return ir_reshape(g, input, rank, dims);
}

static const ir_node *new_constant(builder *b, weir_dtype dtype, int rank, const expr *const *dims,
                                   filling how)
{
    int64_t sizes[WEIR_MAX_RANK];
    size_t count = 1;
    for (int axis = 0; axis < rank; axis++) {
        sizes[axis] = dims[axis]->value;
        count *= (size_t)sizes[axis];
    }
    /* Weights in a model's file are seldom aligned. */
    char *data = (char *)arena_alloc(b->g->shared, count + 1, dtype_size(dtype)) + draw(b, 0, 1);
    fill_randomly(&b->seed, how, how.limit ? how.limit->value : 0, dtype, data, count);
    return ir_const_borrowed(b->g, dtype, rank, sizes, data);
}

sample new_leaf(builder *b, weir_dtype dtype, int rank, const expr *const *dims, filling how,
                int constant_percent)
{
    const expr *stored[WEIR_MAX_RANK];
    bool fixed = !how.limit || expr_is_constant(how.limit);
    for (int axis = 0; axis < rank; axis++) {
        stored[axis] = known_at_submit(b, dims[axis]) ? dims[axis] : ir_size(b->g, 1);
        fixed = fixed && expr_is_constant(stored[axis]);
    }
    const ir_node *node = fixed && chance(b, constant_percent)
                              ? new_constant(b, dtype, rank, stored, how)
                              : new_input(b, dtype, rank, stored, how);
    bool bounded = dtype_is_float(dtype) && how.kind != FILL_WILD;
    return (sample){ir_broadcast(b->g, node, rank, dims), bounded ? how.magnitude : INFINITY, 0};
}

static filling draw_filling(builder *b, weir_dtype dtype, bool wild)
{
    if (dtype_is_float(dtype) ? wild : chance(b, 30))
        return (filling){.kind = FILL_WILD, .magnitude = 4};
    return chance(b, 70) ? (filling){.kind = FILL_UNIFORM, .magnitude = 1}
                         : (filling){.kind = FILL_GRID, .magnitude = 2};
}

sample new_source(builder *b, weir_dtype dtype, int rank)
{
    const expr *dims[WEIR_MAX_RANK];
    int order[WEIR_MAX_RANK];
    draw_permutation(b, rank, order);
    int64_t room = MOST_ELEMENTS / 2;
    for (int i = 0; i < rank; i++) {
        dims[order[i]] = draw_dim(b, max_i64(1, room >> (rank - 1 - i)));
        room /= max_i64(1, most_of(b, dims[order[i]]));
    }
    return new_leaf(b, dtype, rank, dims, draw_filling(b, dtype, chance(b, 8)), 3);
}

sample leaf_like(builder *b, sample like, int rank, const expr *const *dims)
{
    weir_dtype dtype = like.node->dtype;
    return new_leaf(b, dtype, rank, dims, draw_filling(b, dtype, !is_bounded(like)), 50);
}

static sample broadcast_leaf(builder *b, sample x)
{
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < x.node->rank; axis++) {
        const expr *dim = x.node->dims[axis];
        dims[axis] = chance(b, 50) ? ir_size(b->g, 1) : chance(b, 15) ? dim_or_one(b, dim) : dim;
    }
    sample leaf = leaf_like(b, x, x.node->rank, dims);
    return moved(leaf, nn_broadcast_like(b->g, leaf.node, x.node));
}

static sample transposed_leaf(builder *b, sample x)
{
    const expr *dims[WEIR_MAX_RANK];
    int perm[WEIR_MAX_RANK];
    draw_permutation(b, x.node->rank, perm);
    for (int axis = 0; axis < x.node->rank; axis++)
        dims[perm[axis]] = x.node->dims[axis];
    sample leaf = leaf_like(b, x, x.node->rank, dims);
    return moved(leaf, ir_transpose(b->g, leaf.node, perm));
}

sample draw_partner(builder *b, sample x, bool exact)
{
    for (size_t i = chance(b, 55) ? b->pool.count : 0; i-- > 0;) {
        sample y = b->pool.items[i];
        if (y.node->dtype == x.node->dtype && ir_same_dims(y.node, x.node) &&
            is_bounded(y) == is_bounded(x) && !(exact && y.error > 0) &&
            chance(b, y.node == x.node ? 10 : 60))
            return confine(b, y, 8);
    }
    if (chance(b, 60))
        return broadcast_leaf(b, x);
    return chance(b, 30) ? transposed_leaf(b, x) : leaf_like(b, x, x.node->rank, x.node->dims);
}
