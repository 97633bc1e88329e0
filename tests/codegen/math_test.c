/* Checks every elementwise operation and cast, on every type's edge values, against plain C. */
#include "codegen/math.h"
#include "tests/codegen/kernel_runner.h"

#include <float.h>
#include <math.h>

/* Holds any element of any type exactly. */
typedef long double number;
typedef __int128 wide_integer;

enum { EDGES = 64, PAIRS = EDGES * EDGES, FIRST_RESULT = 2 };

static const weir_dtype dtypes[] = {WEIR_BOOL, WEIR_I8,  WEIR_U8,  WEIR_I16, WEIR_U16,
                                    WEIR_I32,  WEIR_U32, WEIR_I64, WEIR_U64, WEIR_F16,
                                    WEIR_BF16, WEIR_F32, WEIR_F64};

/* Each is also negated. */
static const number edges[EDGES / 2] = {
    0,           1,
    2,           3,
    7,           8,
    15,          16,
    31,          32,
    63,          64,
    127,         128,
    255,         32767,
    32768,       65520,
    0.5,         2.5,
    0.3,         0x1p23 - 0.5,
    0x1p31 - 1,  0x1p31,
    0x1p32,      0x1p52 - 0.5,
    0x1p63L - 1, 0x1p63,
    0x1p64,      1e-40,
    INFINITY,    NAN,
};

/* ---- The reference ------------------------------------------------------------------------ */

static int width_of(weir_dtype dtype)
{
    return 8 * (int)dtype_size(dtype);
}

static number get(weir_dtype dtype, const void *array, size_t i)
{
    const char *element = (const char *)array + i * dtype_size(dtype);
    if (dtype_is_float(dtype))
        return dtype_load_double(dtype, element);
    int64_t value = dtype_load_integer(dtype, element);
    return dtype == WEIR_U64 ? (number)(uint64_t)value : (number)value;
}

/* Floats round, and integers wrap. */
static void put(weir_dtype dtype, void *array, size_t i, number x)
{
    union {
        uint64_t bits;
        float f32;
        double f64;
    } element;
    if (dtype == WEIR_F64)
        element.f64 = (double)x;
    else if (dtype == WEIR_F32)
        element.f32 = (float)x;
    else if (dtype_is_half(dtype))
        element.bits = (dtype == WEIR_F16 ? f16_from_float : bf16_from_float)((float)x);
    else if (dtype == WEIR_BOOL)
        element.bits = x != 0;
    else
        element.bits = isfinite(x) ? (uint64_t)(wide_integer)x : 0;
    memcpy((char *)array + i * dtype_size(dtype), &element, dtype_size(dtype));
}

static number as_type(weir_dtype dtype, number x)
{
    uint64_t element;
    put(dtype, &element, 0, x);
    return get(dtype, &element, 0);
}

static uint64_t integer_reference(ir_op op, int width, wide_integer a, wide_integer b)
{
    int count = b < 0 || b > width ? width : (int)b;
    switch (op) {
    case IR_ADD:
        return (uint64_t)(a + b);
    case IR_SUB:
        return (uint64_t)(a - b);
    case IR_MUL:
        return (uint64_t)a * (uint64_t)b;
    case IR_DIV:
        return b ? (uint64_t)(a / b) : 0;
    case IR_REM:
        return b ? (uint64_t)(a % b) : 0;
    case IR_AND:
        return (uint64_t)(a & b);
    case IR_OR:
        return (uint64_t)(a | b);
    case IR_XOR:
        return (uint64_t)(a ^ b);
    case IR_SHL:
        return (uint64_t)((unsigned __int128)a << count);
    case IR_SHR:
        return (uint64_t)(a >> count);
    case IR_NEG:
        return (uint64_t)-a;
    default:
        return (uint64_t)(a < 0 ? -a : a);
    }
}

/* A double has enough bits that rounding its sum, product, quotient or root again is harmless. */
static double float_reference(ir_op op, bool is_double, double a, double b)
{
    switch (op) {
    case IR_ADD:
        return a + b;
    case IR_SUB:
        return a - b;
    case IR_MUL:
        return a * b;
    case IR_DIV:
        return a / b;
    case IR_REM:
        return fmod(a, b);
    case IR_POW:
        return is_double ? pow(a, b) : powf((float)a, (float)b);
    case IR_ATAN2:
        return is_double ? atan2(a, b) : (float)atan2(a, b); /* atan2f misrounds */
    case IR_NEG:
        return -a;
    case IR_ABS:
        return fabs(a);
    case IR_FLOOR:
        return floor(a);
    case IR_ROUND:
        return nearbyint(a);
    case IR_SQRT:
        return sqrt(a);
    case IR_EXP:
        return exp(a);
    case IR_LOG:
        return log(a);
    case IR_LOG1P:
        return log1p(a);
    case IR_SIN:
        return sin(a);
    case IR_COS:
        return cos(a);
    case IR_TANH:
        return tanh(a);
    case IR_ERF:
        return erf(a);
    default:
        return (double)(1 / (1 + expl(-a)));
    }
}

static number reference(ir_op op, weir_dtype dtype, number a, number b)
{
    if (op == IR_LT || op == IR_LE || op == IR_EQ)
        return (op != IR_EQ && a < b) || (op != IR_LT && a == b);
    if (op == IR_MIN || op == IR_MAX)
        return isnan(a) || isnan(b) ? NAN : (op == IR_MIN ? fminl : fmaxl)(a, b);
    if (dtype_is_float(dtype))
        return as_type(dtype, float_reference(op, dtype == WEIR_F64, (double)a, (double)b));
    return as_type(dtype, integer_reference(op, width_of(dtype), (wide_integer)a, (wide_integer)b));
}

static number cast_reference(weir_dtype from, weir_dtype to, number x)
{
    if (dtype_is_float(from) && dtype_is_integer(to)) {
        number above = ldexpl(1, width_of(to) - dtype_is_signed_integer(to));
        x = isnan(x) ? 0 : fmaxl(dtype_is_signed_integer(to) ? -above : 0, fminl(x, above - 1));
    }
    return as_type(to, x);
}

/* ---- Operations --------------------------------------------------------------------------- */

static bool takes(ir_op op, weir_dtype dtype)
{
    if (op == IR_MIN || op == IR_MAX || (op >= IR_LT && op <= IR_EQ))
        return true;
    if (op >= IR_AND && op <= IR_XOR)
        return !dtype_is_float(dtype);
    if (op == IR_SHL || op == IR_SHR)
        return dtype_is_integer(dtype);
    if (op <= IR_REM || op == IR_NEG || op == IR_ABS)
        return dtype != WEIR_BOOL;
    return dtype_is_float(dtype);
}

static weir_dtype result_dtype(ir_op op, weir_dtype dtype)
{
    return op >= IR_LT && op <= IR_EQ ? WEIR_BOOL : dtype;
}

/* Only the transcendental functions may be off, by 8 ULP of the register or 1 of a narrow type. */
static bool agrees(ir_op op, weir_dtype dtype, number got, number expected)
{
    if (isnan(expected) || isnan(got))
        return isnan(expected) && isnan(got);
    if (got == expected)
        return op == IR_MIN || op == IR_MAX || !signbit(got) == !signbit(expected);
    number relative = dtype == WEIR_F64   ? 8 * DBL_EPSILON
                      : dtype == WEIR_F32 ? 8 * FLT_EPSILON
                      : dtype == WEIR_F16 ? 0x1p-10
                                          : 0x1p-7;
    number smallest = dtype == WEIR_F64 ? DBL_MIN : FLT_MIN;
    return op >= IR_EXP && op <= IR_LOGISTIC && isfinite(expected) &&
           fabsl(got - expected) <= relative * fmaxl(fabsl(expected), smallest);
}

/* Every pair of edge values in the first two buffers, and room for results in the rest. */
static void **edge_buffers(arena *a, weir_dtype dtype)
{
    void **buffers = ARENA_ARRAY(a, void *, IR_OP_COUNT);
    for (int i = 0; i < IR_OP_COUNT; i++)
        buffers[i] = ARENA_ARRAY(a, uint64_t, PAIRS);
    for (size_t i = 0; i < PAIRS; i++) {
        const size_t choices[] = {i % EDGES, i / EDGES};
        for (int j = 0; j < 2; j++)
            put(dtype, buffers[j], i, (choices[j] % 2 ? -1 : 1) * edges[choices[j] / 2]);
    }
    return buffers;
}

/* Writes the result of each op to the buffer with the op's number. */
static kir_kernel every_operation(arena *a, weir_dtype dtype, int lanes)
{
    kir_builder k;
    kir_begin(&k, a, "operations");
    kir_value i = for_each_tile(&k, lanes);
    kir_value x = load_elements(&k, 0, dtype, lanes, i), y = load_elements(&k, 1, dtype, lanes, i);
    for (ir_op op = IR_ADD; op <= IR_LOGISTIC; op++)
        if (takes(op, dtype))
            store_elements(&k, op, result_dtype(op, dtype), i,
                           op < IR_NEG ? math_binary(&k, op, dtype, x, y)
                                       : math_unary(&k, op, dtype, x));
    kir_end(&k);
    return k.kernel;
}

static void check_operations(const char *target, weir_dtype dtype, void *const *buffers)
{
    for (ir_op op = IR_ADD; op <= IR_LOGISTIC; op++) {
        for (size_t i = 0; takes(op, dtype) && i < (op < IR_NEG ? PAIRS : EDGES); i++) {
            number x = get(dtype, buffers[0], i), y = get(dtype, buffers[1], i);
            number got = get(result_dtype(op, dtype), buffers[op], i);
            if (!agrees(op, dtype, got, reference(op, dtype, x, y)))
                fail_msg("%s %s(%.20Lg, %.20Lg) on %s is %.20Lg, not %.20Lg",
                         weir_dtype_name(dtype), ir_op_name(op), x, y, target, got,
                         reference(op, dtype, x, y));
        }
    }
}

/* ---- Casts -------------------------------------------------------------------------------- */

static kir_kernel every_cast(arena *a, weir_dtype from, int lanes)
{
    kir_builder k;
    kir_begin(&k, a, "casts");
    kir_value i = for_each_tile(&k, lanes);
    kir_value x = load_elements(&k, 0, from, lanes, i);
    for (int to = 0; to < (int)COUNT_OF(dtypes); to++)
        store_elements(&k, FIRST_RESULT + to, dtypes[to], i, math_cast(&k, from, dtypes[to], x));
    kir_end(&k);
    return k.kernel;
}

static void check_casts(const char *target, weir_dtype from, void *const *buffers)
{
    for (size_t to = 0; to < COUNT_OF(dtypes); to++) {
        for (size_t i = 0; i < EDGES; i++) {
            number x = get(from, buffers[0], i),
                   got = get(dtypes[to], buffers[FIRST_RESULT + to], i);
            if (!agrees(IR_CAST, dtypes[to], got, cast_reference(from, dtypes[to], x)))
                fail_msg("%s %.20Lg as %s on %s is %.20Lg", weir_dtype_name(from), x,
                         weir_dtype_name(dtypes[to]), target, got);
        }
    }
}

/* ---- Tests -------------------------------------------------------------------------------- */

static void check_every_type(arena *root, kir_kernel (*build)(arena *, weir_dtype, int),
                             void (*check)(const char *, weir_dtype, void *const *))
{
    cpu_target target;
    for (size_t t = 0; runnable_target(t, &target); t++) {
        for (size_t d = 0; d < COUNT_OF(dtypes); d++) {
            arena *a = arena_new(root);
            kir_kernel kernels[] = {build(a, dtypes[d], 1),
                                    build(a, dtypes[d], target.vector_bytes / 4)};
            format_kernel_function **code = load_kernels(a, &target, kernels, COUNT_OF(kernels));
            for (size_t i = 0; i < COUNT_OF(kernels); i++) {
                void **buffers = edge_buffers(a, dtypes[d]);
                call_kernel(code[i], buffers, PAIRS);
                check(target.name, dtypes[d], buffers);
            }
            arena_free(a);
        }
    }
}

TEST(operations_match_plain_c)
{
    check_every_type(*state, every_operation, check_operations);
}

TEST(casts_match_plain_c)
{
    check_every_type(*state, every_cast, check_casts);
}

/* The host may not run these targets, but they must need no helper that the runtime lacks. */
TEST(every_operation_links_for_avx512_and_neon)
{
    const cpu_target targets[] = {named_target("x86-64-v4"), named_target("aarch64")};
    for (size_t t = 0; t < COUNT_OF(targets); t++) {
        int lanes = targets[t].vector_bytes / 4;
        kir_kernel kernels[2 * COUNT_OF(dtypes)];
        for (size_t i = 0; i < COUNT_OF(kernels); i++)
            kernels[i] = (i % 2 ? every_cast : every_operation)(*state, dtypes[i / 2], lanes);
        assert_non_null(load_kernels(*state, &targets[t], kernels, COUNT_OF(kernels)));
    }
}

TEST(a_scalar_operand_goes_on_either_side)
{
    static const struct {
        weir_dtype dtype;
        ir_op op;
        double scalar;
    } cases[] = {
        {WEIR_F32, IR_MAX, 0},   {WEIR_F32, IR_MIN, 6}, {WEIR_F32, IR_MAX, NAN},
        {WEIR_F64, IR_MIN, NAN}, {WEIR_F32, IR_POW, 2}, {WEIR_I32, IR_DIV, -1},
        {WEIR_I32, IR_DIV, 0},   {WEIR_I64, IR_REM, 7}, {WEIR_U8, IR_SHL, 8},
        {WEIR_I16, IR_SHR, -1},
    };
    cpu_target target = named_target("native");
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        weir_dtype dtype = cases[c].dtype;
        ir_op op = cases[c].op;
        kir_builder k;
        kir_begin(&k, *state, "mixed lanes");
        kir_value i = for_each_tile(&k, 4), x = load_elements(&k, 0, dtype, 4, i);
        kir_value scalar = kir_number(&k, kir_vector(dtype, 1), cases[c].scalar);
        store_elements(&k, 2, dtype, i, math_binary(&k, op, dtype, x, scalar));
        store_elements(&k, 3, dtype, i, math_binary(&k, op, dtype, scalar, x));
        kir_end(&k);

        void **buffers = edge_buffers(*state, dtype);
        call_kernel(load_kernel(&k, &target), buffers, EDGES);
        for (size_t e = 0; e < EDGES; e++) {
            number edge = get(dtype, buffers[0], e), s = cases[c].scalar;
            assert_true(
                agrees(op, dtype, get(dtype, buffers[2], e), reference(op, dtype, edge, s)));
            assert_true(
                agrees(op, dtype, get(dtype, buffers[3], e), reference(op, dtype, s, edge)));
        }
    }
}

TEST(identities_change_nothing)
{
    static const ir_op combines[] = {IR_ADD, IR_MUL, IR_MIN, IR_MAX};
    for (size_t d = 0; d < COUNT_OF(dtypes); d++) {
        weir_dtype dtype = math_register_dtype(dtypes[d]);
        void **buffers = edge_buffers(*state, dtype);
        for (size_t c = dtype == WEIR_BOOL ? 2 : 0; c < COUNT_OF(combines); c++) {
            kir_builder k;
            kir_begin(&k, *state, "identity");
            kir_value made = math_identity(&k, combines[c], kir_vector(dtype, 1));
            number identity = get(dtype, &k.kernel.code.items[made].immediate, 0);
            for (size_t i = 0; i < EDGES; i++) {
                number x = get(dtype, buffers[0], i);
                assert_true(isnan(x) || reference(combines[c], dtype, x, identity) == x);
            }
        }
    }
}

/* Every f16 or bf16, and around the tie after each the f32 that are hardest to round. */
static void check_half(arena *a, const cpu_target *target, weir_dtype dtype)
{
    enum { HALVES = 1 << 16, COUNT = 4 * HALVES };
    kir_builder k;
    kir_begin(&k, a, "halves");
    kir_value at = for_each_tile(&k, 8);
    kir_value half = load_elements(&k, 0, dtype, 8, at);
    store_elements(&k, 2, dtype, at, half);
    store_elements(&k, 3, WEIR_F32, at, half);
    kir_value single = load_elements(&k, 1, WEIR_F32, 8, at);
    store_elements(&k, 4, dtype, at, math_cast(&k, WEIR_F32, dtype, single));
    kir_end(&k);

    uint16_t *halves = ARENA_ARRAY(a, uint16_t, COUNT), *copies = ARENA_ARRAY(a, uint16_t, COUNT);
    uint16_t *rounded = ARENA_ARRAY(a, uint16_t, COUNT);
    float *singles = ARENA_ARRAY(a, float, COUNT), *widened = ARENA_ARRAY(a, float, COUNT);
    float (*widen)(uint16_t) = dtype == WEIR_F16 ? f16_to_float : bf16_to_float;
    for (size_t i = 0; i < COUNT; i++) {
        halves[i] = (uint16_t)i;
        float x = widen(halves[i]), next = widen((uint16_t)(i + 1));
        float tie = x + (isinf(next) ? x - widen((uint16_t)(i - 1)) : next - x) / 2;
        singles[i] = (float[]){x, tie, nextafterf(tie, 0), nextafterf(tie, next)}[i / HALVES];
    }
    memcpy(&singles[COUNT - 1], &(uint32_t){0x7f800001}, 4); /* a NaN whose payload does not fit */

    call_kernel(load_kernel(&k, target), (void *[]){halves, singles, copies, widened, rounded},
                COUNT);
    assert_memory_equal(copies, halves, COUNT * sizeof *halves);
    for (size_t i = 0; i < COUNT; i++) {
        assert_true(agrees(IR_CAST, dtype, widened[i], widen(halves[i])));
        assert_true(agrees(IR_CAST, dtype, widen(rounded[i]), as_type(dtype, singles[i])));
    }
}

TEST(every_half_converts_exactly)
{
    cpu_target target;
    for (size_t t = 0; runnable_target(t, &target); t++) {
        check_half(*state, &target, WEIR_F16);
        check_half(*state, &target, WEIR_BF16);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(operations_match_plain_c),
        ARENA_TEST(casts_match_plain_c),
        ARENA_TEST(every_operation_links_for_avx512_and_neon),
        ARENA_TEST(a_scalar_operand_goes_on_either_side),
        ARENA_TEST(identities_change_nothing),
        ARENA_TEST(every_half_converts_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
