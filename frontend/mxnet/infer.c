/* Works out the inputs' ranks, types and sizes, which a symbol does not state.
 *
 * No operator has a rule for this. The model is built in a scratch graph from a guess: a wrong rank
 * or type makes a constructor fail, and the checks that a right one leaves behind say which sizes
 * the weights fix, and which are equal. */
#include "frontend/mxnet/node.h"
#include "runtime/files/params.h"

#include <string.h>

/* Where several do the same, as before a Flatten, the first is taken. */
static const int usual_ranks[] = {2, 3, 4, 1, 5};

enum {
    RANK_COUNT = COUNT_OF(usual_ranks),
    MAX_GUESSED = 64, /* inputs; one bit each */
    MAX_ROUNDS = 4,   /* of learning sizes from one guess */
};

typedef struct outcome {
    bool succeeded;
    size_t reached;
    int stretched_ranks;
    uint64_t output_ranks; /* a hash */
} outcome;

typedef struct search {
    mx_model *model;
    mx_input *guessed[MAX_GUESSED]; /* those of unknown rank, in the file's order */
    int guessed_count;
    uint64_t *depends_on; /* for each record, the guessed inputs that it is computed from */
    weir_dtype usual_type;
    int64_t budget; /* of records to visit */

    /* The failure that came latest in the symbol, which is most likely the one to report. */
    size_t furthest;
    weir_code code;
    const char *message;
} search;

/* ---- Sizes -------------------------------------------------------------------------------- */

static void forget_sizes(mx_model *model)
{
    for (size_t i = 0; i < model->records.count; i++)
        if (model->records.items[i].op)
            model->records.items[i].sizes = NULL;
    for (size_t i = 0; i < model->inputs.count; i++) {
        const mx_input *input = &model->inputs.items[i];
        const char *name = input->variable->name;
        const import_setting *setting = import_setting_of(model->job, name);
        for (int axis = 0; axis < input->rank; axis++) {
            weir_dim given = setting->rank < 0 ? (weir_dim){.size = -1} : setting->dims[axis];
            input->variable->sizes[axis] =
                given.name
                    ? (mx_size){-1, given.name, .standing = MX_NAMED_BY_USER}
                    : (mx_size){given.size, arena_printf(model->arena, "%s_dim%d", name, axis),
                                .standing = MX_OF_INPUT};
        }
    }
}

static mx_size *open_size(const mx_walk *walk, const expr *symbol)
{
    mx_size *size = map_get_pointer(&walk->sizes_by_symbol, symbol);
    return size && mx_size_root(size)->value < 0 ? mx_size_root(size) : NULL;
}

static bool fix_size(mx_size *size, int64_t value)
{
    if (!size || size->standing == MX_NAMED_BY_USER || value < 1)
        return false;
    size->value = value;
    return true;
}

static bool join_sizes(mx_size *a, mx_size *b)
{
    if (!a || !b || a == b || (a->standing == MX_NAMED_BY_USER && b->standing == a->standing))
        return false;
    mx_size *kept = b->standing > a->standing ? b : a, *dropped = kept == a ? b : a;
    kept->role = kept->role ? kept->role : dropped->role;
    dropped->same_as = kept;
    return true;
}

/* Solves k * a + c = 0 and k * a - k * b = 0. Any other check is left to each run. */
static bool learn_from(const mx_walk *walk, const ir_check *check)
{
    if (check->relation != IR_EQUAL || check->region)
        return false;
    expr_pool *p = walk->graph->exprs;
    const expr *zero = expr_sub(p, check->a, check->b);
    if (expr_take_overflow(p) || zero->kind != EXPR_SUM || zero->value == INT64_MIN)
        return false;
    int64_t k = zero->coefficients[0];
    mx_size *first = open_size(walk, zero->operands[0]);
    if (zero->count == 1 && zero->value % k == 0)
        return fix_size(first, -zero->value / k);
    if (zero->count == 2 && zero->value == 0 && k != INT64_MIN && zero->coefficients[1] == -k)
        return join_sizes(first, open_size(walk, zero->operands[1]));
    return false;
}

/* Gives each open size the name of its role, such as "batch", unless another has it. */
static void name_sizes(const mx_model *model)
{
    map taken = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < model->inputs.count; i++) {
            const mx_input *input = &model->inputs.items[i];
            for (int axis = 0; axis < input->rank; axis++) {
                mx_size *size = mx_size_root(&input->variable->sizes[axis]);
                if (pass && size->standing == MX_OF_INPUT && size->role && size->value < 0 &&
                    !map_get(&taken, size->role, strlen(size->role)))
                    size->name = size->role;
                map_put(model->arena, &taken, size->name, strlen(size->name), size);
            }
        }
    }
}

/* ---- Trying a guess ----------------------------------------------------------------------- */

static void build_guess(const search *s, mx_walk *walk)
{
    const mx_model *model = s->model;
    const ir_node **values = ARENA_ARRAY(walk->arena, const ir_node *, model->inputs.count);
    for (size_t i = 0; i < model->inputs.count; i++) {
        const mx_input *input = &model->inputs.items[i];
        const expr *dims[WEIR_MAX_RANK];
        for (int axis = 0; axis < input->rank; axis++)
            dims[axis] = mx_size_expr(walk, &input->variable->sizes[axis]);
        values[i] = ir_input(walk->graph, input->variable->name,
                             input->dtype ? input->dtype : s->usual_type, input->rank, dims);
    }
    mx_walk_model(walk, values);
}

/* `choices` has an index into usual_ranks for each guessed input. */
static outcome try_guess(search *s, const uint8_t *choices)
{
    for (int i = 0; i < s->guessed_count; i++)
        s->guessed[i]->rank = usual_ranks[choices[i]];
    forget_sizes(s->model);
    outcome result = {0};
    bool learned = true;
    for (int round = 0; round < MAX_ROUNDS && learned; round++) {
        arena *scratch = arena_new(s->model->arena);
        ir_graph *g = ir_graph_new(scratch, NULL);
        mx_walk walk = {s->model, g, .arena = scratch};
        build_guess(s, &walk);
        s->budget -= (int64_t)(walk.reached + s->model->records.count / 8) + 16;

        result = (outcome){!ir_failed(g), walk.reached, .stretched_ranks = walk.stretched_ranks};
        for (size_t i = 0; i < g->outputs.count; i++)
            result.output_ranks =
                result.output_ranks * 31 + (uint64_t)g->outputs.items[i].value->rank;
        if (ir_failed(g) && (!s->message || walk.reached > s->furthest)) {
            s->furthest = walk.reached;
            s->code = weir_status_code(g->error);
            s->message = arena_printf(s->model->arena, "%s", weir_status_message(g->error));
        }
        learned = false;
        for (size_t i = 0; i < g->checks.count; i++)
            learned |= learn_from(&walk, &g->checks.items[i]);
        arena_free(scratch);
    }
    return result;
}

/* ---- Searching ---------------------------------------------------------------------------- */

/* After a failure, changes the last input that the failing node depends on. One that has run out of
 * ranks passes the blame to those that it has failed with. */
static outcome find_guess(search *s, uint8_t *choices)
{
    uint64_t conflicts[MAX_GUESSED] = {0};
    memset(choices, 0, MAX_GUESSED);
    for (;;) {
        outcome result = try_guess(s, choices);
        if (result.succeeded || result.reached == s->model->records.count || s->budget < 0)
            return result;
        uint64_t blamed = s->depends_on[result.reached];
        int i = s->guessed_count - 1;
        for (; i >= 0; i--) {
            uint64_t bit = UINT64_C(1) << i;
            if (blamed & bit) {
                conflicts[i] |= blamed & ~bit;
                if (++choices[i] < RANK_COUNT)
                    break;
                blamed = conflicts[i];
            }
            choices[i] = 0;
            conflicts[i] = 0;
        }
        if (i < 0)
            return result;
    }
}

/* Tries the other ranks of input `index`, alone or with all that have its rank. One that needs less
 * broadcasting is better. One that is as good, but changes an output's rank, leaves a doubt. */
static void try_rivals(search *s, uint8_t *choices, outcome *best, int index, bool with_peers)
{
    uint8_t rival[MAX_GUESSED], before[MAX_GUESSED];
    memcpy(before, choices, MAX_GUESSED);
    for (int choice = 0; choice < RANK_COUNT && s->budget >= 0; choice++) {
        int changed = 0;
        for (int i = 0; i < MAX_GUESSED; i++) {
            bool is_peer = with_peers && i < s->guessed_count && before[i] == before[index];
            rival[i] = i == index || is_peer ? (uint8_t)choice : before[i];
            changed += rival[i] != before[i];
        }
        if (changed <= with_peers)
            continue;
        outcome other = try_guess(s, rival);
        if (!other.succeeded || other.stretched_ranks > best->stretched_ranks)
            continue;
        bool is_better = other.stretched_ranks < best->stretched_ranks;
        for (int i = 0; i < s->guessed_count; i++)
            if (is_better || (rival[i] != before[i] && other.output_ranks != best->output_ranks))
                s->guessed[i]->is_ambiguous = !is_better;
        if (is_better) {
            *best = other;
            memcpy(choices, rival, MAX_GUESSED);
        }
    }
}

/* What the options or the variable's own attributes say. Its "__shape__" is only one that worked.
 */
static void read_statements(search *s, mx_input *input)
{
    mx_model *model = s->model;
    mx_record *variable = input->variable;
    ir_graph *g = model->job->graph;
    const import_setting *setting = import_setting_of(model->job, variable->name);
    mx_node node = {g, model->arena, .record = variable};
    node.attribute_was_read = ARENA_ARRAY(model->arena, bool, variable->attributes.count);
    g->origin = arena_printf(g->shared, "input \"%s\"", variable->name);
    size_t stated_rank = mx_attr_axes(&node, "__shape__").count;
    weir_dtype stated_type = params_dtype(mx_attr_int(&node, "__dtype__", -1));

    input->dtype = setting->dtype ? setting->dtype : input->dtype ? input->dtype : stated_type;
    input->rank = setting->rank >= 0 ? setting->rank : stated_rank ? (int)stated_rank : -1;
    variable->sizes = ARENA_ARRAY(model->arena, mx_size, WEIR_MAX_RANK);
    if (input->rank < 0 && s->guessed_count == MAX_GUESSED) {
        input->is_ambiguous = true;
        ir_fail(g, WEIR_UNSUPPORTED, "the ranks of at most %d inputs are inferred", MAX_GUESSED);
    } else if (input->rank < 0) {
        s->depends_on[variable - model->records.items] = UINT64_C(1) << s->guessed_count;
        s->guessed[s->guessed_count++] = input;
    }
    g->origin = NULL;
}

static bool has_weights_of(const mx_model *model, weir_dtype dtype)
{
    for (size_t i = 0; i < model->records.count; i++)
        if (model->records.items[i].array && model->records.items[i].array->dtype == dtype)
            return true;
    return false;
}

static outcome find_type_and_guess(search *s, uint8_t *choices)
{
    static const weir_dtype types[] = {WEIR_F32, WEIR_F16, WEIR_F64, WEIR_BF16};
    outcome result = {0};
    for (size_t i = 0; i < COUNT_OF(types) && !result.succeeded; i++) {
        s->usual_type = types[i];
        if (i == 0 || has_weights_of(s->model, types[i]))
            result = find_guess(s, choices);
    }
    return result;
}

static void report_failure(const search *s, bool succeeded)
{
    ir_graph *g = s->model->job->graph;
    if (!succeeded) {
        uint64_t blamed = s->furthest < s->model->records.count ? s->depends_on[s->furthest] : 0;
        for (int i = 0; i < s->guessed_count; i++)
            s->guessed[i]->is_ambiguous = blamed >> i & 1 && s->code == WEIR_INVALID_ARGUMENT;
        ir_fail_with(g, status_verbatim(s->code, s->message));
    }
    for (int i = 0; i < s->guessed_count; i++)
        if (s->guessed[i]->is_ambiguous)
            ir_fail(g, WEIR_UNSUPPORTED,
                    "the symbol states no shape for input \"%s\", and would take several ranks",
                    s->guessed[i]->variable->name);
}

void mx_infer_inputs(mx_model *model)
{
    size_t count = model->records.count;
    search s = {model, .depends_on = ARENA_ARRAY(model->arena, uint64_t, count),
                .budget = 30000 + 16 * (int64_t)count};
    for (size_t i = 0; i < model->inputs.count; i++)
        read_statements(&s, &model->inputs.items[i]);
    if (ir_failed(model->job->graph))
        return;
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < model->records.items[i].inputs.count; k++)
            s.depends_on[i] |= s.depends_on[model->records.items[i].inputs.items[k].node];

    uint8_t choices[MAX_GUESSED];
    outcome best = find_type_and_guess(&s, choices);
    for (int i = 0; i < s.guessed_count && best.succeeded; i++) {
        if (!memchr(choices, choices[i], (size_t)i))
            try_rivals(&s, choices, &best, i, true);
        try_rivals(&s, choices, &best, i, false);
    }
    report_failure(&s, best.succeeded);
    if (ir_failed(model->job->graph))
        return;
    if (s.guessed_count)
        try_guess(&s, choices); /* The rivals have left their own sizes behind. */
    name_sizes(model);
    for (size_t i = 0; i < model->inputs.count; i++)
        if (!model->inputs.items[i].dtype)
            model->inputs.items[i].dtype = s.usual_type;
}
