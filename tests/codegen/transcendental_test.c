/* Sweeps the f32 transcendental functions against the C library's in double. */
#include "codegen/math.h"
#include "tests/codegen/kernel_runner.h"

#include <fenv.h>
#include <float.h>
#include <math.h>

enum { LANES = 8, SAMPLES = 1 << 19 };

static double logistic(double x)
{
    return 1 / (1 + exp(-x));
}

static const struct function {
    ir_op op;
    double (*reference)(double);
    double ulps;
    double low, high; /* its range */
} functions[] = {
    {IR_EXP, exp, 3, 0, INFINITY},
    {IR_LOG, log, 2, -INFINITY, INFINITY},
    {IR_LOG1P, log1p, 2, -INFINITY, INFINITY},
    {IR_SIN, sin, 1, -1, 1},
    {IR_COS, cos, 1, -1, 1},
    {IR_TANH, tanh, 6, -1, 1},
    {IR_ERF, erf, 8, -1, 1},
    {IR_LOGISTIC, logistic, 4, 0, 1},
};

static format_kernel_function *compile(arena *a, const cpu_target *target, ir_op op, int lanes)
{
    kir_builder k;
    kir_begin(&k, a, ir_op_name(op));
    kir_value i = for_each_tile(&k, lanes);
    kir_value y = math_unary(&k, op, WEIR_F32, load_elements(&k, 0, WEIR_F32, lanes, i));
    store_elements(&k, 1, WEIR_F32, i, y);
    kir_end(&k);
    return load_kernel(&k, target);
}

/* Edges and their neighbours, then any bits at all, then the ranges where the functions curve. */
static float *sample(arena *a)
{
    static const float edges[] = {
        0,          FLT_TRUE_MIN, FLT_MIN, 1e-20f,  0x1p-24f,   0.70710678f, 1,
        1.5707964f, 3.1415927f,   3.875f,  9,       87.336548f, 88.722839f,  103.97208f,
        110.25f,    176,          0x1p24f, FLT_MAX, INFINITY,   NAN};
    float *x = ARENA_ARRAY(a, float, SAMPLES);
    size_t count = 0;
    for (size_t i = 0; i < 2 * COUNT_OF(edges); i++) {
        float edge = i % 2 ? -edges[i / 2] : edges[i / 2];
        x[count++] = edge;
        x[count++] = nextafterf(edge, INFINITY);
        x[count++] = nextafterf(edge, -INFINITY);
    }
    uint64_t seed = 1;
    for (; count < SAMPLES / 4; count++)
        memcpy(&x[count], &(uint32_t){(uint32_t)random_next(&seed)}, sizeof(float));
    for (; count < SAMPLES; count++) {
        static const double reaches[] = {1, 4, 10, 120};
        x[count] = (float)(reaches[count % 4] * (double)(int64_t)random_next(&seed) * 0x1p-63);
    }
    return x;
}

static bool is_close(const struct function *f, float got, double exact)
{
    if (isnan(exact))
        return isnan(got);
    if (got < f->low || got > f->high || !signbit(got) != !signbit(exact))
        return false;
    if (isinf((float)exact) || exact == 0)
        return got == (float)exact;
    return fabs(got - exact) <= f->ulps * fmax(ldexp(1, ilogb(exact) - 23), FLT_TRUE_MIN);
}

TEST(errors_are_within_their_bounds)
{
    float *x = sample(*state), *y = ARENA_ARRAY(*state, float, SAMPLES);
    cpu_target target;
    for (size_t t = 0; runnable_target(t, &target); t++) {
        for (const struct function *f = functions; f < functions + COUNT_OF(functions); f++) {
            call_kernel(compile(*state, &target, f->op, LANES), (void *[]){x, y}, SAMPLES);
            for (size_t i = 0; i < SAMPLES; i++)
                if (!is_close(f, y[i], f->reference(x[i])))
                    fail_msg("%s(%.9g) on %s is %.9g, not %.9g", ir_op_name(f->op), x[i],
                             target.name, y[i], f->reference(x[i]));
        }
    }
}

TEST(atan2_rounds_all_but_correctly)
{
    static const struct function bounds = {IR_ATAN2, NULL, 0.501, -(float)M_PI, (float)M_PI};
    float *y = sample(*state), *x = ARENA_ARRAY(*state, float, SAMPLES);
    float *angle = ARENA_ARRAY(*state, float, SAMPLES);
    for (size_t i = 0; i < SAMPLES; i++)
        x[i] = y[i % 2 ? i * 7 % SAMPLES : i / 2];
    cpu_target target;
    for (size_t t = 0; runnable_target(t, &target); t++) {
        kir_builder k;
        kir_begin(&k, *state, "atan2");
        kir_value at = for_each_tile(&k, LANES), rise = load_elements(&k, 0, WEIR_F32, LANES, at);
        kir_value run = load_elements(&k, 1, WEIR_F32, LANES, at);
        store_elements(&k, 2, WEIR_F32, at, math_binary(&k, IR_ATAN2, WEIR_F32, rise, run));
        kir_end(&k);
        call_kernel(load_kernel(&k, &target), (void *[]){y, x, angle}, SAMPLES);
        for (size_t i = 0; i < SAMPLES; i++)
            if (!is_close(&bounds, angle[i], atan2((double)y[i], (double)x[i])))
                fail_msg("atan2(%.9g, %.9g) on %s is %.9g", y[i], x[i], target.name, angle[i]);
    }
}

TEST(scalars_and_vectors_give_the_same_bits)
{
    float *x = sample(*state);
    float *narrow = ARENA_ARRAY(*state, float, SAMPLES),
          *wide = ARENA_ARRAY(*state, float, SAMPLES);
    cpu_target target = named_target("native");
    for (const struct function *f = functions; f < functions + COUNT_OF(functions); f++) {
        call_kernel(compile(*state, &target, f->op, 1), (void *[]){x, narrow}, SAMPLES);
        call_kernel(compile(*state, &target, f->op, 16), (void *[]){x, wide}, SAMPLES);
        for (size_t i = 0; i < SAMPLES; i++)
            if (narrow[i] != wide[i] && !(isnan(narrow[i]) && isnan(wide[i])))
                fail_msg("%s(%.9g) is %.9g or %.9g", ir_op_name(f->op), x[i], narrow[i], wide[i]);
    }
}

/* A subnormal on the way would be slow, and would raise the underflow flag. */
TEST(landmarks_are_exact_and_never_underflow)
{
    static const struct {
        ir_op op;
        float x, y;
    } cases[] = {
        {IR_EXP, 0, 1},         {IR_EXP, -INFINITY, 0},
        {IR_EXP, -FLT_MAX, 0},  {IR_EXP, -1e4f, 0},
        {IR_LOGISTIC, 0, 0.5f}, {IR_LOGISTIC, -1e4f, 0},
        {IR_LOGISTIC, 20, 1},   {IR_LOGISTIC, INFINITY, 1},
        {IR_TANH, 9.01f, 1},    {IR_TANH, -INFINITY, -1},
        {IR_ERF, -4, -1},       {IR_ERF, INFINITY, 1},
        {IR_LOG, 1, 0},         {IR_COS, 0, 1},
    };
    cpu_target target;
    for (size_t t = 0; runnable_target(t, &target); t++) {
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            float x[LANES], y[LANES];
            for (int lane = 0; lane < LANES; lane++)
                x[lane] = cases[i].x;
            format_kernel_function *kernel = compile(*state, &target, cases[i].op, LANES);
            feclearexcept(FE_UNDERFLOW);
            call_kernel(kernel, (void *[]){x, y}, LANES);
            assert_false(fetestexcept(FE_UNDERFLOW));
            if (y[0] != cases[i].y)
                fail_msg("%s(%g) on %s is %.9g", ir_op_name(cases[i].op), x[0], target.name, y[0]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(errors_are_within_their_bounds),
        ARENA_TEST(atan2_rounds_all_but_correctly),
        ARENA_TEST(scalars_and_vectors_give_the_same_bits),
        ARENA_TEST(landmarks_are_exact_and_never_underflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
