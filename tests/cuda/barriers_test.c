/* Each schedule gives the same bits in any order of its threads, but not if any one of its barriers
 * is taken away. So a missing barrier would be noticed, and none is there for nothing. */
#include "runtime/base/dtype.h"
#include "tests/cuda/runtime_samples.h"

#include <limits.h>

enum { MAX_INPUTS = 3, ORDERS = 6 };

typedef struct {
    weir_program *program;
    weir_tensor *inputs[MAX_INPUTS], *expected;
} sample;

/* Indices into 100 places, or fractions whose sum shows the order of its terms. */
static weir_tensor *random_input(const weir_port *port, uint64_t *seed)
{
    int64_t dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < weir_port_rank(port); axis++)
        dims[axis] = weir_port_dim(port, axis);
    weir_dtype dtype = weir_port_dtype(port);
    weir_tensor *t;
    ASSERT_OK(weir_tensor_create(dtype, weir_port_rank(port), dims, &t));
    void *data = weir_tensor_data(t);
    for (size_t i = 0; i < weir_tensor_byte_count(t) / dtype_size(dtype); i++) {
        int64_t value = random_between(seed, -100, 99);
        if (dtype == WEIR_I64)
            ((int64_t *)data)[i] = value;
        else if (dtype == WEIR_F16)
            ((uint16_t *)data)[i] = f16_from_float((float)value / 99);
        else
            ((float *)data)[i] = (float)value / 99;
    }
    return t;
}

static weir_status run(const sample *s, weir_tensor **out_result)
{
    return weir_call(NULL, s->program, s->inputs, weir_program_input_count(s->program), out_result,
                     1);
}

static bool is_as_expected(const sample *s, int order, int dropped_barrier)
{
    stand_in()->reset();
    stand_in()->seed(order);
    stand_in()->drop_barrier(dropped_barrier);
    weir_tensor *got;
    ASSERT_OK(run(s, &got));
    bool is_same = memcmp(weir_tensor_data(got), weir_tensor_data(s->expected),
                          weir_tensor_byte_count(got)) == 0;
    weir_tensor_release(got);
    return is_same;
}

/* `benign` is the number of a barrier whose loss no order of threads can show, or 0. */
static void check_barriers(int benign, const char *text)
{
    stand_in()->reset();
    sample s = {.program = program_on("cuda", text)};
    uint64_t seed = 1;
    for (size_t i = 0; i < weir_program_input_count(s.program); i++)
        s.inputs[i] = random_input(weir_program_input(s.program, i), &seed);
    ASSERT_OK(run(&s, &s.expected));
    if (!is_as_expected(&s, 1, 0) || !is_as_expected(&s, 2, INT_MAX))
        fail_msg("the order of threads changes the result of: %s", text);

    int count = (int)stand_in()->counts().barriers;
    if (!count)
        fail_msg("there is no barrier in: %s", text);
    for (int nth = 1; nth <= count; nth++)
        for (int order = 0; nth != benign && is_as_expected(&s, order, nth); order++)
            if (order == ORDERS)
                fail_msg("nothing changes without barrier %d of %d in: %s", nth, count, text);
    print_message("%d of %d barriers are needed in: %.60s\n", count - (benign > 0), count, text);

    for (int i = 0; i < MAX_INPUTS; i++)
        weir_tensor_release(s.inputs[i]);
    weir_tensor_release(s.expected);
    weir_program_release(s.program);
}

TEST(reductions_need_their_barriers)
{
    check_barriers(0,
                   "input x: f32[2, 3000] "
                   "e = exp(sub(x, broadcast(reshape(reduce(x, max, [1]), [2, 1]), [2, 3000]))) "
                   "output y = div(e, broadcast(reshape(reduce(e, add, [1]), [2, 1]), [2, 3000]))");
    check_barriers(0, "input x: f32[500, 40] output y = reduce(x, add, [0])");
    check_barriers(0, "input x: f32[40000] output y = reduce(x, add, [0])");
}

TEST(scans_and_scatters_need_their_barriers)
{
    check_barriers(0, "input x: f32[2, 5000] output y = cumulate(x, add, 1)");
    /* A loser that reads a claim too late sees 0, and has still lost. */
    check_barriers(3, "input x: f32[6, 100], i: i64[6, 300], u: f32[6, 300] "
                      "output y = scatter(x, i, u, add, 1)");
}

TEST(products_need_their_barriers)
{
    check_barriers(0, "input a: f32[40, 520], b: f32[520, 48] output y = matmul(a, b)");
    check_barriers(0, "input a: f16[40, 1032], b: f16[1032, 48] output y = matmul(a, b)");
    check_barriers(0, "input a: f16[7000, 136], b: f16[136, 64] output y = matmul(a, b)");
    check_barriers(0, "input x: f32[1, 9, 9, 32], w: f32[3, 3, 32, 40] output y = conv(x, w)");
}

#define ATTENTION(type)                                                                     \
    "input q: " type "[64, 33, 16], k: " type "[64, 150, 16], v: " type "[64, 150, 16] "    \
    "s = cast(matmul(q, transpose(k, [0, 2, 1])), f32) "                                    \
    "e = exp(sub(s, broadcast(reshape(reduce(s, max, [2]), [64, 33, 1]), [64, 33, 150]))) " \
    "p = div(e, broadcast(reshape(reduce(e, add, [2]), [64, 33, 1]), [64, 33, 150])) "      \
    "output y = matmul(cast(p, " type "), v)"

TEST(attention_needs_its_barriers)
{
    check_barriers(0, ATTENTION("f32"));
    /* In this tile each warp has its own rows' scales, and a shuffle has already gathered it. */
    check_barriers(4, ATTENTION("f16"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CUDA_TEST(reductions_need_their_barriers),
        CUDA_TEST(scans_and_scatters_need_their_barriers),
        CUDA_TEST(products_need_their_barriers),
        CUDA_TEST(attention_needs_its_barriers),
    };
    return cmocka_run_group_tests(tests, cuda_set_up, NULL);
}
