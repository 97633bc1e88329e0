/* Builds kernel IR, reusing the pure values that are in scope. */
#include "ir/kernel.h"

#include <assert.h>
#include <string.h>

static const kir_type I64 = {WEIR_I64, 1};
static const kir_type POINTER = {KIR_POINTER, 1};

static void open_block(kir_builder *k)
{
    VEC_PUSH(k->arena, &k->open_blocks, (uint32_t)k->block_is_open.count);
    VEC_PUSH(k->arena, &k->block_is_open, true);
}

static void close_block(kir_builder *k)
{
    assert(k->open_blocks.count > 1);
    k->block_is_open.items[k->open_blocks.items[--k->open_blocks.count]] = false;
}

static kir_value append(kir_builder *k, kir_instruction instruction)
{
    VEC_PUSH(k->arena, &k->kernel.code, instruction);
    VEC_PUSH(k->arena, &k->block_of, k->open_blocks.items[k->open_blocks.count - 1]);
    return (kir_value)(k->kernel.code.count - 1);
}

void kir_begin(kir_builder *k, arena *a, const char *name)
{
    *k = (kir_builder){.arena = a, .kernel.name = name};
    open_block(k);
    append(k, (kir_instruction){.op = KIR_NOTHING});
}

bool kir_in_scope(const kir_builder *k, kir_value value)
{
    return value && k->block_is_open.items[k->block_of.items[value]];
}

static bool is_pure(const kir_instruction *instruction)
{
    if (instruction->op == KIR_LOAD || instruction->op == KIR_GATHER)
        return instruction->immediate;
    return instruction->op <= KIR_ADVANCE;
}

kir_value kir_emit(kir_builder *k, kir_instruction instruction)
{
    assert(!instruction.a || kir_in_scope(k, instruction.a));
    assert(!instruction.b || kir_in_scope(k, instruction.b));
    assert(!instruction.c || kir_in_scope(k, instruction.c));
    if (instruction.op == KIR_ELSE || instruction.op == KIR_END)
        close_block(k);
    if (instruction.op == KIR_FOR || instruction.op == KIR_IF || instruction.op == KIR_ELSE)
        open_block(k);
    if (!is_pure(&instruction))
        return append(k, instruction);

    const kir_value *known = map_get(&k->known, &instruction, sizeof instruction);
    if (known && kir_in_scope(k, *known))
        return *known;
    kir_value value = append(k, instruction);
    map_put(k->arena, &k->known, &instruction, sizeof instruction,
            ARENA_COPY(k->arena, kir_value, &value, 1));
    return value;
}

static kir_value emit(kir_builder *k, kir_op op, kir_type type, int64_t immediate, kir_value a,
                      kir_value b, kir_value c)
{
    return kir_emit(k, (kir_instruction){immediate, op, type, a, b, c, 0});
}

static void emit_effect(kir_builder *k, kir_op op, int64_t immediate, kir_value a, kir_value b,
                        kir_value c)
{
    emit(k, op, (kir_type){0, 0}, immediate, a, b, c);
}

static int lanes_of(const kir_builder *k, kir_value value)
{
    return kir_type_of(k, value).lanes;
}

static int most_lanes(const kir_builder *k, kir_value a, kir_value b, kir_value c)
{
    return (int)max_i64(lanes_of(k, a), max_i64(lanes_of(k, b), lanes_of(k, c)));
}

kir_value kir_argument(kir_builder *k, kir_op op, int64_t index)
{
    return emit(k, op, op == KIR_BUFFER || op == KIR_SCRATCH ? POINTER : I64, index, 0, 0, 0);
}

kir_value kir_bits(kir_builder *k, kir_type type, int64_t bits)
{
    return emit(k, KIR_CONSTANT, type, bits, 0, 0, 0);
}

kir_value kir_number(kir_builder *k, kir_type type, double value)
{
    int64_t bits = 0;
    if (type.dtype == WEIR_F64) {
        memcpy(&bits, &value, sizeof value);
    } else if (type.dtype == WEIR_F32) {
        float narrow = (float)value;
        memcpy(&bits, &narrow, sizeof narrow);
    } else {
        bits = (int64_t)value;
    }
    return kir_bits(k, type, bits);
}

kir_value kir_i64(kir_builder *k, int64_t value)
{
    return kir_bits(k, I64, value);
}

kir_value kir_lane(kir_builder *k, kir_type type)
{
    return type.lanes == 1 ? kir_bits(k, type, 0) : emit(k, KIR_LANE, type, 0, 0, 0, 0);
}

kir_value kir_splat(kir_builder *k, kir_value x, int lanes)
{
    kir_instruction made = k->kernel.code.items[x];
    if (made.type.lanes == lanes)
        return x;
    assert(made.type.lanes == 1);
    kir_type type = kir_vector(made.type.dtype, lanes);
    if (made.op == KIR_CONSTANT)
        return kir_bits(k, type, made.immediate);
    return emit(k, KIR_SPLAT, type, 0, x, 0, 0);
}

kir_value kir_unary(kir_builder *k, ir_op op, kir_value x)
{
    return emit(k, KIR_ARITHMETIC, kir_type_of(k, x), op, x, 0, 0);
}

static bool is_i64_constant(const kir_builder *k, kir_value x, int64_t value)
{
    const kir_instruction *made = &k->kernel.code.items[x];
    return made->op == KIR_CONSTANT && made->type.dtype == WEIR_I64 && made->immediate == value;
}

kir_value kir_binary(kir_builder *k, ir_op op, kir_value a, kir_value b)
{
    assert(kir_type_of(k, a).dtype == kir_type_of(k, b).dtype);
    int lanes = most_lanes(k, a, b, 0);
    a = kir_splat(k, a, lanes);
    b = kir_splat(k, b, lanes);
    if (op == IR_ADD || op == IR_MUL) {
        if (is_i64_constant(k, a, op == IR_MUL))
            return b;
        if (is_i64_constant(k, b, op == IR_MUL))
            return a;
    }
    bool compares = op == IR_LT || op == IR_LE || op == IR_EQ;
    kir_type type = compares ? kir_vector(WEIR_BOOL, lanes) : kir_type_of(k, a);
    return emit(k, KIR_ARITHMETIC, type, op, a, b, 0);
}

kir_value kir_with(kir_builder *k, ir_op op, kir_value x, double constant)
{
    return kir_binary(k, op, x, kir_number(k, kir_type_of(k, x), constant));
}

kir_value kir_fma(kir_builder *k, kir_value a, kir_value b, kir_value c)
{
    if (!dtype_is_float(kir_type_of(k, a).dtype))
        return kir_binary(k, IR_ADD, kir_binary(k, IR_MUL, a, b), c);
    int lanes = most_lanes(k, a, b, c);
    a = kir_splat(k, a, lanes);
    b = kir_splat(k, b, lanes);
    c = kir_splat(k, c, lanes);
    return emit(k, KIR_FMA, kir_type_of(k, a), 0, a, b, c);
}

kir_value kir_dot(kir_builder *k, weir_dtype factors, kir_value a, kir_value b, kir_value c)
{
    int lanes = lanes_of(k, c);
    a = kir_splat(k, a, lanes);
    b = kir_splat(k, b, lanes);
    return emit(k, KIR_DOT, kir_type_of(k, c), factors, a, b, c);
}

kir_value kir_libm(kir_builder *k, ir_op op, kir_value a, kir_value b)
{
    int lanes = most_lanes(k, a, b, 0);
    a = kir_splat(k, a, lanes);
    b = b ? kir_splat(k, b, lanes) : b;
    return emit(k, KIR_LIBM, kir_type_of(k, a), op, a, b, 0);
}

kir_value kir_select(kir_builder *k, kir_value condition, kir_value then, kir_value otherwise)
{
    int lanes = most_lanes(k, condition, then, otherwise);
    then = kir_splat(k, then, lanes);
    otherwise = kir_splat(k, otherwise, lanes);
    return emit(k, KIR_SELECT, kir_type_of(k, then), 0, condition, then, otherwise);
}

kir_value kir_not(kir_builder *k, kir_value condition)
{
    return kir_with(k, IR_XOR, condition, 1);
}

kir_value kir_both(kir_builder *k, kir_value a, kir_value b)
{
    return a && b ? kir_binary(k, IR_AND, a, b) : a ? a : b;
}

static kir_value retype(kir_builder *k, kir_op op, kir_value x, weir_dtype dtype)
{
    kir_instruction made = k->kernel.code.items[x];
    kir_type type = kir_vector(dtype, made.type.lanes);
    if (made.type.dtype == dtype)
        return x;
    if (op == KIR_BITCAST && made.op == KIR_CONSTANT)
        return kir_bits(k, type, made.immediate);
    return emit(k, op, type, 0, x, 0, 0);
}

kir_value kir_convert(kir_builder *k, kir_value x, weir_dtype dtype)
{
    return retype(k, KIR_CONVERT, x, dtype);
}

kir_value kir_bitcast(kir_builder *k, kir_value x, weir_dtype dtype)
{
    return retype(k, KIR_BITCAST, x, dtype);
}

kir_value kir_extract(kir_builder *k, kir_value x, int first, int lanes)
{
    kir_type from = kir_type_of(k, x);
    if (from.lanes == lanes)
        return x;
    return emit(k, KIR_EXTRACT, kir_vector(from.dtype, lanes), first, x, 0, 0);
}

kir_value kir_any(kir_builder *k, kir_value condition)
{
    if (lanes_of(k, condition) == 1)
        return condition;
    return emit(k, KIR_ANY, kir_vector(WEIR_BOOL, 1), 0, condition, 0, 0);
}

kir_value kir_permute(kir_builder *k, kir_value x, const int *sources)
{
    assert(lanes_of(k, x) <= KIR_MOST_PERMUTED);
    uint64_t pattern = 0;
    for (int lane = 0; lane < lanes_of(k, x); lane++)
        pattern |= (uint64_t)sources[lane] << 4 * lane;
    return emit(k, KIR_PERMUTE, kir_type_of(k, x), (int64_t)pattern, x, 0, 0);
}

kir_value kir_chosen_lanes(kir_builder *k, uint32_t bits, int lanes)
{
    kir_type type = kir_vector(WEIR_U32, lanes);
    kir_value all = kir_bits(k, type, bits), own = kir_binary(k, IR_SHR, all, kir_lane(k, type));
    return kir_with(k, IR_EQ, kir_with(k, IR_AND, own, 1), 1);
}

kir_value kir_blend(kir_builder *k, uint32_t bits, kir_value x, kir_value otherwise)
{
    return otherwise ? kir_select(k, kir_chosen_lanes(k, bits, lanes_of(k, x)), x, otherwise) : x;
}

void kir_transpose(kir_builder *k, kir_value *rows, int count)
{
    kir_type type = kir_type_of(k, rows[0]);
    for (int distance = count / 2; distance; distance /= 2) {
        for (int i = 0; i < count; i++) {
            if (i & distance)
                continue;
            kir_value a = rows[i], b = rows[i + distance];
            rows[i] = emit(k, KIR_EXCHANGE_LOW, type, distance, a, b, 0);
            rows[i + distance] = emit(k, KIR_EXCHANGE_HIGH, type, distance, a, b, 0);
        }
    }
}

kir_value kir_sum_each(kir_builder *k, kir_value *rows, int count)
{
    kir_type type = kir_type_of(k, rows[0]);
    for (int distance = count / 2; distance; distance /= 2) {
        for (int i = 0; i < distance; i++) {
            kir_value a = rows[i], b = rows[i + distance];
            kir_value low = emit(k, KIR_EXCHANGE_LOW, type, distance, a, b, 0);
            rows[i] =
                kir_binary(k, IR_ADD, low, emit(k, KIR_EXCHANGE_HIGH, type, distance, a, b, 0));
        }
    }
    return rows[0];
}

kir_value kir_advance(kir_builder *k, kir_value pointer, kir_value count, int64_t element_bytes)
{
    if (is_i64_constant(k, count, 0))
        return pointer;
    /* A larger step is a size, and kernels that differ only in sizes can share their code. */
    if (element_bytes > KIR_POINTER_BYTES)
        return emit(k, KIR_ADVANCE, POINTER, 1, pointer,
                    kir_binary(k, IR_MUL, count, kir_i64(k, element_bytes)), 0);
    return emit(k, KIR_ADVANCE, POINTER, element_bytes, pointer, count, 0);
}

kir_value kir_offset(kir_builder *k, kir_value pointer, int64_t bytes)
{
    return kir_advance(k, pointer, kir_i64(k, bytes), 1);
}

kir_value kir_origin(kir_builder *k, kir_value pointer)
{
    return emit(k, KIR_ORIGIN, POINTER, 0, pointer, 0, 0);
}

kir_value kir_load_pointer(kir_builder *k, kir_value pointer)
{
    return kir_load(k, POINTER, pointer, KIR_NO_VALUE, false);
}

kir_value kir_load(kir_builder *k, kir_type type, kir_value pointer, kir_value mask, bool read_only)
{
    assert(!mask || lanes_of(k, mask) == type.lanes);
    return emit(k, KIR_LOAD, type, read_only, pointer, mask, 0);
}

kir_value kir_gather(kir_builder *k, weir_dtype dtype, kir_value pointer, kir_value offsets,
                     kir_value mask, bool read_only)
{
    return emit(k, KIR_GATHER, kir_vector(dtype, lanes_of(k, offsets)), read_only, pointer, offsets,
                mask);
}

void kir_store(kir_builder *k, kir_value pointer, kir_value x, kir_value mask)
{
    assert(!mask || lanes_of(k, mask) == lanes_of(k, x));
    emit_effect(k, KIR_STORE, 0, pointer, x, mask);
}

void kir_prefetch(kir_builder *k, kir_value pointer, int level)
{
    emit_effect(k, KIR_PREFETCH, level, pointer, 0, 0);
}

kir_value kir_variable(kir_builder *k, kir_value initial)
{
    kir_value variable = emit(k, KIR_VARIABLE, kir_type_of(k, initial), 0, 0, 0, 0);
    kir_set(k, variable, initial);
    return variable;
}

kir_value kir_get(kir_builder *k, kir_value variable)
{
    return emit(k, KIR_GET, kir_type_of(k, variable), 0, variable, 0, 0);
}

void kir_set(kir_builder *k, kir_value variable, kir_value x)
{
    emit_effect(k, KIR_SET, 0, variable, kir_splat(k, x, lanes_of(k, variable)), 0);
}

kir_value kir_for(kir_builder *k, kir_value first, kir_value end, int64_t step)
{
    return emit(k, KIR_FOR, I64, step, first, end, 0);
}

void kir_if(kir_builder *k, kir_value condition)
{
    assert(lanes_of(k, condition) == 1);
    emit_effect(k, KIR_IF, 0, condition, 0, 0);
}

void kir_else(kir_builder *k)
{
    emit_effect(k, KIR_ELSE, 0, 0, 0, 0);
}

void kir_end(kir_builder *k)
{
    emit_effect(k, KIR_END, 0, 0, 0, 0);
}

void kir_fault(kir_builder *k, int number, kir_value index, kir_value size)
{
    emit_effect(k, KIR_FAULT, number, index, size, 0);
}
