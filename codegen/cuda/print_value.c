/* Names, literals and expressions. */
#include "codegen/cuda/print_value.h"

#include "ir/kernel_gpu.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>

const char *cuda_type(int dtype)
{
    if (dtype == KIR_POINTER)
        return "char *";
    return weir_dtype_name(dtype_is_narrow(dtype) ? WEIR_U8 : dtype);
}

/* ---- Operands ----------------------------------------------------------------------------- */

const char *cuda_to_bits(const cuda_printer *p, int dtype, const char *x)
{
    int bits = 8 * (int)dtype_size(dtype);
    if (dtype_is_float(dtype))
        return TEXT(p, "bits_of_f%d(%s)", bits, x);
    return TEXT(p, "%s(u%d)%s", bits < 32 ? "(u32)" : "", bits, x);
}

const char *cuda_from_bits(const cuda_printer *p, int dtype, const char *bits)
{
    return TEXT(p, dtype_is_float(dtype) ? "%s_of_bits(%s)" : "(%s)(%s)", cuda_type(dtype), bits);
}

/* In hexadecimal with no point, which is exact and the same in every locale. */
static const char *float_literal(const cuda_printer *p, int dtype, int64_t bits)
{
    double value = dtype_load_double(dtype, &bits);
    if (!isfinite(value))
        return cuda_from_bits(
            p, dtype, TEXT(p, "0x%" PRIx64, dtype == WEIR_F32 ? (uint32_t)bits : (uint64_t)bits));
    int exponent;
    uint64_t digits = (uint64_t)ldexp(frexp(fabs(value), &exponent), 53);
    int zeros = digits ? __builtin_ctzll(digits) : 53;
    const char *size = TEXT(p, "0x%" PRIx64 "p%d%s", digits >> zeros, exponent - 53 + zeros,
                            dtype == WEIR_F32 ? "f" : "");
    return signbit(value) ? TEXT(p, "(-%s)", size) : size;
}

static const char *literal(const cuda_printer *p, int dtype, int64_t bits)
{
    if (dtype_is_float(dtype))
        return float_literal(p, dtype, bits);
    if (dtype == WEIR_BOOL)
        return bits & 1 ? "true" : "false";
    if (dtype == WEIR_I64 && bits != INT64_MIN)
        return TEXT(p, bits < 0 ? "(%" PRId64 "ll)" : "%" PRId64 "ll", bits);
    return TEXT(p, "(%s)%" PRIu64 "ull", cuda_type(dtype), (uint64_t)bits);
}

bool cuda_is_alias(const kir_instruction *in)
{
    return in->op == KIR_CONSTANT || in->op == KIR_LANE || in->op == KIR_SPLAT ||
           in->op == KIR_EXTRACT;
}

const char *cuda_operand(const cuda_printer *p, kir_value value, int lane)
{
    const kir_instruction *in = &p->code[value];
    lane = in->type.lanes > 1 ? lane : 0;
    switch (in->op) {
    case KIR_CONSTANT:
        return literal(p, in->type.dtype, in->immediate);
    case KIR_LANE:
        return literal(p, in->type.dtype, lane);
    case KIR_SPLAT:
    case KIR_EXTRACT:
        return cuda_operand(p, in->a, (int)in->immediate + lane);
    default:
        return in->type.lanes > 1 ? TEXT(p, "v%" PRIu32 "_%d", value, lane)
                                  : TEXT(p, "v%" PRIu32, value);
    }
}

/* ---- Expressions -------------------------------------------------------------------------- */

static const char *library_call(const cuda_printer *p, ir_op op, int dtype, const char *a,
                                const char *b)
{
    const char *name = op == IR_REM     ? "fmod"
                       : op == IR_ABS   ? "fabs"
                       : op == IR_ROUND ? "rint"
                                        : ir_op_name(op);
    return TEXT(p, "%s%s(%s%s%s)", name, dtype == WEIR_F32 ? "f" : "", a, b ? ", " : "",
                b ? b : "");
}

/* Signed overflow is undefined in C, and narrow types are promoted to a signed one. */
static const char *wrapping(const cuda_printer *p, int dtype, const char *a, const char *sign,
                            const char *b)
{
    const char *wide = dtype_size(dtype) == 8 ? "u64" : "u32";
    return TEXT(p, "(%s)((%s)%s %s %s)", cuda_type(dtype), wide, a, sign, b);
}

static const char *arithmetic(const cuda_printer *p, ir_op op, int dtype, const char *a,
                              const char *b)
{
    static const char *const signs[IR_OP_COUNT] = {
        [IR_ADD] = "+",  [IR_SUB] = "-",  [IR_MUL] = "*", [IR_DIV] = "/", [IR_REM] = "%",
        [IR_MIN] = "<",  [IR_MAX] = ">",  [IR_AND] = "&", [IR_OR] = "|",  [IR_XOR] = "^",
        [IR_SHL] = "<<", [IR_SHR] = ">>", [IR_LT] = "<",  [IR_LE] = "<=", [IR_EQ] = "=="};
    bool is_float = dtype_is_float(dtype);
    if (op == IR_MIN || op == IR_MAX)
        return TEXT(p, "%s %s %s ? %s : %s", a, signs[op], b, a, b);
    if (!is_float && (op == IR_ADD || op == IR_SUB || op == IR_MUL || op == IR_SHL))
        return wrapping(p, dtype, a, signs[op], b);
    if (signs[op])
        return TEXT(p, "%s %s %s", a, signs[op], b);
    if (is_float)
        return op == IR_NEG ? TEXT(p, "-%s", a) : library_call(p, op, dtype, a, NULL);
    const char *negated = wrapping(p, dtype, "0", "-", a);
    return op == IR_NEG ? negated : TEXT(p, "%s < 0 ? %s : %s", a, negated, a);
}

static const char *conversion(const cuda_printer *p, int from, int to, const char *x)
{
    if (dtype_is_float(from) && !dtype_is_float(to))
        x = TEXT(p, "%s_of_%s(%s)", dtype_size(to) < 4 ? "i32" : cuda_type(to), cuda_type(from), x);
    return TEXT(p, "(%s)%s", cuda_type(to), x);
}

static const char *cuda_load(const cuda_printer *p, int dtype, const char *address, bool read_only)
{
    return TEXT(p, read_only ? "READ(%s, %s)" : "*(const %s *)(%s)", cuda_type(dtype), address);
}

static const char *masked_load(const cuda_printer *p, const kir_instruction *in,
                               const char *address, kir_value mask, int lane)
{
    const char *load = cuda_load(p, in->type.dtype, address, in->immediate);
    return mask ? TEXT(p, "%s ? %s : 0", cuda_operand(p, mask, lane), load) : load;
}

static const char *shuffle(const cuda_printer *p, int dtype, const char *x, const char *thread)
{
    const char *bits = cuda_to_bits(p, dtype, x);
    const char *moved = TEXT(p, "shuffle((u32)%s, (u32)%s)", bits, thread);
    if (dtype_size(dtype) == 8)
        moved = TEXT(p, "%s | (u64)shuffle((u32)(%s >> 32), (u32)%s) << 32", moved, bits, thread);
    return cuda_from_bits(p, dtype, moved);
}

static const char *any_lane(const cuda_printer *p, kir_value condition)
{
    const char *text = cuda_operand(p, condition, 0);
    for (int lane = 1; lane < p->code[condition].type.lanes; lane++)
        text = TEXT(p, "%s | %s", text, cuda_operand(p, condition, lane));
    return text;
}

const char *cuda_expression(const cuda_printer *p, const kir_instruction *in, int lane)
{
    static const char *const formats[] = {
        [KIR_F16] = "f16", [KIR_BF16] = "bf16", [KIR_TF32] = "tf32"};
    const char *a = cuda_operand(p, in->a, lane), *b = cuda_operand(p, in->b, lane);
    int dtype = in->type.dtype, from = p->code[in->a].type.dtype;
    switch (in->op) {
    case KIR_BUFFER:
        return TEXT(p, "arguments.buffers[%" PRId64 "]", in->immediate);
    case KIR_DIM:
        return TEXT(p, "arguments.dims[%" PRId64 "]", in->immediate);
    case KIR_FIRST_TILE:
        return "block_index()";
    case KIR_SCRATCH:
        return "shared_memory()";
    case KIR_THREAD:
        return "thread_index()";
    case KIR_ARITHMETIC:
        return arithmetic(p, (ir_op)in->immediate, from, a, b);
    case KIR_FMA:
        return TEXT(p, "fma%s(%s, %s, %s)", dtype == WEIR_F32 ? "f" : "", a, b,
                    cuda_operand(p, in->c, lane));
    case KIR_LIBM:
        return library_call(p, (ir_op)in->immediate, dtype, a, in->b ? b : NULL);
    case KIR_SELECT:
        return TEXT(p, "%s ? %s : %s", a, b, cuda_operand(p, in->c, lane));
    case KIR_CONVERT:
        return conversion(p, from, dtype, a);
    case KIR_BITCAST:
        return cuda_from_bits(p, dtype, cuda_to_bits(p, from, a));
    case KIR_WIDEN:
        return TEXT(p, "widen_%s(%s)", formats[in->immediate], a);
    case KIR_NARROW:
        return TEXT(p, "narrow_%s(%s)", formats[in->immediate], a);
    case KIR_ANY:
        return any_lane(p, in->a);
    case KIR_ADVANCE:
        return in->immediate == 1 ? TEXT(p, "%s + %s", a, b)
                                  : TEXT(p, "%s + %s * %" PRId64, a, b, in->immediate);
    case KIR_LOAD:
        return masked_load(p, in,
                           lane ? TEXT(p, "%s + %zu", a, (size_t)lane * dtype_size(dtype)) : a,
                           in->b, lane);
    case KIR_GATHER:
        return masked_load(p, in, TEXT(p, "%s + %s * %zu", a, b, dtype_size(dtype)), in->c, lane);
    case KIR_BARRIER:
        return TEXT(p, "barrier_any(%s)", a);
    case KIR_SHUFFLE:
        return shuffle(p, dtype, a, b);
    case KIR_VARIABLE:
        return "0";
    default:
        assert(in->op == KIR_GET);
        return a;
    }
}
