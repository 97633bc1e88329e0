/* Each function of weir_device.cuh against plain C. On a GPU these check the real header, and so
 * whether the stand-in's means the same. Then the faults in kernels that the stand-in must catch.
 */
#include "tests/cuda/bare.h"
#include "tests/cuda/stand_in/guarded.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

enum { WORDS = 1024, SHARED_BYTES = 4096 };

#define UNSET (POISON * 0x01010101u)

static uint32_t in[WORDS], out[WORDS];

static cu_result run(const char *body, unsigned blocks, unsigned threads)
{
    cu_address from = bare_memory(in, sizeof in), to = bare_memory(NULL, sizeof out);
    assert_int_equal(
        bare_launch(bare_compile(body), blocks, threads, SHARED_BYTES, bare_stream, from, to), 0);
    return bare_read(out, to, sizeof out, bare_stream);
}

static void fill_randomly(void)
{
    uint64_t seed = 1;
    for (int i = 0; i < WORDS; i++)
        in[i] = (uint32_t)random_next(&seed);
}

static uint32_t bits_of(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

TEST(every_thread_of_every_block_runs_once)
{
    const char *body = "out[block_index() * 70 + t] = block_index() * 1000 + t;";
    assert_int_equal(run(body, 12, 70), 0);
    for (int i = 0; i < 12 * 70; i++)
        assert_int_equal(out[i], i / 70 * 1000 + i % 70);
}

TEST(numbers_are_narrowed_as_documented)
{
    static const struct {
        float x;
        uint32_t f16, bf16, tf32;
    } cases[] = {
        {0x1.002p0f, 0x3c00, 0x3f80, 0x3f802000},  /* a tie in f16 and tf32 */
        {-0x1.006p0f, 0xbc02, 0xbf80, 0xbf804000}, /* the next one */
        {0x1.01p0f, 0x3c04, 0x3f80, 0x3f808000},   /* a tie in bf16 */
        {0x1.03p0f, 0x3c0c, 0x3f82, 0x3f818000},   /* the next one */
        {65520, 0x7c00, 0x4780, 0x47800000},       /* the least that overflows f16 */
        {0x1.8p-24f, 0x0002, 0x33c0, 0x33c00000},  /* subnormal in f16 */
        {-INFINITY, 0xfc00, 0xff80, 0xff800000},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        in[i] = bits_of(cases[i].x);
    const char *body = "f32 x = f32_of_bits(in[t]);"
                       "out[4 * t] = narrow_f16(x);"
                       "out[4 * t + 1] = narrow_bf16(x);"
                       "out[4 * t + 2] = narrow_tf32(x);"
                       "out[4 * t + 3] = bits_of_f32(widen_f16(narrow_f16(x)));";
    assert_int_equal(run(body, 1, COUNT_OF(cases)), 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(out[4 * i], cases[i].f16);
        assert_int_equal(out[4 * i + 1], cases[i].bf16);
        assert_int_equal(out[4 * i + 2], cases[i].tf32);
    }
    assert_int_equal(out[4 * 5 + 3], bits_of(0x1p-23f));
}

/* Each warp is summed, and each thread takes the sum of the next one, twice over. */
static const char sums_of_warps[] =
    "u32 sum = in[t];"
    "for (u32 d = 1; d < 32; d *= 2) sum += shuffle(sum, (t % 32) ^ d);"
    "shared[t] = sum;"
    "barrier();"
    "sum = shared[(t + 32) % 128];"
    "barrier();"
    "shared[t] = sum;"
    "barrier();"
    "out[t] = shared[(t + 32) % 128];";

static bool are_sums_right(void)
{
    assert_int_equal(run(sums_of_warps, 1, 128), 0);
    for (int t = 0; t < 128; t++) {
        uint32_t sum = 0;
        for (int lane = 0; lane < 32; lane++)
            sum += in[(t / 32 + 2) % 4 * 32 + lane];
        if (out[t] != sum)
            return false;
    }
    return true;
}

TEST(shuffles_and_barriers_pass_values_on)
{
    fill_randomly();
    assert_true(are_sums_right());
}

TEST(each_missing_barrier_gives_wrong_values)
{
    fill_randomly();
    for (int nth = 1; nth <= 3; nth++) {
        stand_in()->drop_barrier(nth);
        assert_false(are_sums_right());
        assert_int_equal(stand_in()->counts().barriers, 3);
    }
}

TEST(a_vote_does_not_wait_for_threads_that_have_returned)
{
    const char *body = "if (t >= 64) return;"
                       "u32 some = barrier_any(t == 63);"
                       "out[t] = some * 2 + barrier_any(t == 64);";
    assert_int_equal(run(body, 1, 96), 0);
    for (int t = 0; t < 64; t++)
        assert_int_equal(out[t], 2);
}

static const char two_groups_of_copies[] =
    "shared[4 * t] = shared[4 * t + 128] = 7;"
    "copy_async_16((char *)&shared[4 * t], (const char *)&in[4 * t], true);"
    "copy_commit();"
    "copy_async_4((char *)&shared[4 * t + 128], (const char *)in, false);"
    "copy_commit();"
    "COPY_WAIT(1);"
    "out[t] = shared[4 * t + 3];"
    "out[t + 64] = shared[4 * t + 128];"
    "COPY_WAIT(0);"
    "out[t + 32] = shared[4 * t + 128];";

TEST(copies_have_landed_after_their_wait)
{
    fill_randomly();
    assert_int_equal(run(two_groups_of_copies, 1, 32), 0);
    for (int t = 0; t < 32; t++) {
        assert_int_equal(out[t], in[4 * t + 3]);
        assert_int_equal(out[t + 32], 0);
        if (!has_real_gpu())
            assert_int_equal(out[t + 64], UNSET); /* neither the old bytes nor the new */
    }
}

/* The matrices are row-major: A is 16 x 16 at byte 0, and B is 16 x 8 at byte 512. The two loads
 * are those of any GEMM, so their layouts and that of mma must agree for C to be right. */
#define PRODUCT_OF_HALVES(mma)                                                                \
    "for (u32 i = t; i < 192; i += 32) shared[i] = in[i];"                                    \
    "barrier();"                                                                              \
    "u32x4 a = load_matrices(shared_memory() + t % 16 * 32 + t / 16 * 16);"                   \
    "u32x4 b = load_matrices_transposed(shared_memory() + 512 + t % 16 * 16);"                \
    "f32 c[4] = {1, 2, 3, 4};" #mma "(c, c + 1, c + 2, c + 3, a.x, a.y, a.z, a.w, b.x, b.y);" \
    "for (u32 i = 0; i < 4; i++) out[(t / 4 + i / 2 * 8) * 8 + t % 4 * 2 + i % 2] = "         \
    "bits_of_f32(c[i]);"

static void check_product(const char *body, int depth, uint32_t (*encode)(int value))
{
    int values[16 * 16 + 16 * 8], *a = values, *b = values + 16 * depth;
    uint64_t seed = 2;
    memset(in, 0, sizeof in);
    for (int i = 0; i < 24 * depth; i++) {
        values[i] = (int)random_between(&seed, -100, 100);
        in[depth == 8 ? i : i / 2] |= encode(values[i]) << (depth == 8 ? 0 : i % 2 * 16);
    }
    assert_int_equal(run(body, 1, 32), 0);
    for (int row = 0; row < 16; row++)
        for (int column = 0; column < 8; column++) {
            int sum = 1 + row / 8 * 2 + column % 2;
            for (int k = 0; k < depth; k++)
                sum += a[row * depth + k] * b[k * 8 + column];
            assert_int_equal(out[row * 8 + column], bits_of((float)sum));
        }
}

static uint32_t as_tf32(int value)
{
    return bits_of((float)value);
}

static uint32_t as_bf16(int value)
{
    return as_tf32(value) >> 16;
}

static uint32_t as_f16(int value)
{
    uint32_t bits = as_tf32(value);
    return value ? bits >> 31 << 15 | (((bits & 0x7fffffff) >> 13) - (112 << 10)) : 0;
}

TEST(tensor_cores_multiply)
{
    check_product(PRODUCT_OF_HALVES(mma_f16), 16, as_f16);
    check_product(PRODUCT_OF_HALVES(mma_bf16), 16, as_bf16);
    check_product("for (u32 i = t; i < 128; i += 32) shared[i] = in[i];"
                  "barrier();"
                  "u32x4 a = load_matrices(shared_memory() + t % 16 * 32 + t / 16 * 16);"
                  "const u32 *b = in + 128 + t % 4 * 8 + t / 4;"
                  "f32 c[4] = {1, 2, 3, 4};"
                  "mma_tf32(c, c + 1, c + 2, c + 3, a.x, a.y, a.z, a.w, b[0], b[32]);"
                  "for (u32 i = 0; i < 4; i++) out[(t / 4 + i / 2 * 8) * 8 + t % 4 * 2 + i % 2] = "
                  "bits_of_f32(c[i]);",
                  8, as_tf32);
}

TEST(memory_starts_as_poison_in_each_block)
{
    stand_in();
    assert_int_equal(run("out[block_index()] = shared[0] - 1;"
                         "shared[0] = 5;",
                         3, 1),
                     0);
    assert_memory_equal(out, ((uint32_t[]){UNSET - 1, UNSET - 1, UNSET - 1, UNSET}), 16);
}

TEST(the_seed_decides_the_order_of_threads)
{
    const char *body = "out[block_index() * 64 + t + 1] = ++out[0];";
    uint32_t first[WORDS];
    for (int round = 0; round < 3; round++) {
        stand_in()->seed(round / 2);
        assert_int_equal(run(body, 7, 64), 0);
        if (round)
            assert_int_equal(memcmp(first, out, sizeof out) == 0, round == 1);
        memcpy(first, out, sizeof out);
    }
}

TEST(what_a_gpu_forbids_is_a_violation)
{
    static const struct {
        const char *body, *words;
    } cases[] = {
        {"u32x4 v = READ(u32x4, in + 2); out[0] = v.x;", "not aligned"},
        {"u32x2 v = {1, 2}; *(u32x2 *)(shared + 1) = v;", "not aligned"},
        {"if (t < 32) barrier(); else barrier();", "different barriers"},
        {"if (t % 2) barrier(); else shuffle(t, 0);", "part of a warp"},
        {"if (t % 2) shuffle(t, 1); else shuffle(t, 0);", "different operations"},
        {"if (t != 5) load_matrices(shared_memory());", "all 32 lanes"},
        {"load_matrices(shared_memory() + 8);", "a row for ldmatrix"},
        {"copy_async_16(shared_memory() + 4096, (char *)in, true);", "does not write"},
        {"copy_async_16(shared_memory(), (char *)in + 4096, true);", "does not read"},
#if !HAS_ADDRESS_SANITIZER
        {"out[1024] = 0;", "outside its global"},
        {"shared[-1] = 0;", "outside its shared"},
#endif
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        stand_in()->tolerate();
        assert_int_not_equal(run(cases[i].body, 2, 64), 0);
        if (!strstr(stand_in()->last_violation(), cases[i].words))
            fail_msg("%s gave: %s", cases[i].body, stand_in()->last_violation());
        stand_in()->reset();
    }
    assert_true(are_sums_right());
}

/* The report ends the process, so this program is started again with an argument. */
TEST(a_read_past_the_end_is_reported_by_address_sanitizer)
{
    if (!HAS_ADDRESS_SANITIZER || has_real_gpu())
        skip();
    char command[64], report[4096] = "";
    snprintf(command, sizeof command, "/proc/%d/exe stray 2>&1", getpid());
    FILE *child = popen(command, "r"); // NOLINT(cert-env33-c)
    if (child && fread(report, 1, sizeof report - 1, child) == 0)
        print_error("the child said nothing\n");
    if (child)
        pclose(child);
    assert_non_null(strstr(report, "AddressSanitizer"));
    assert_non_null(strstr(report, "READ of size 4"));
}

int main(int argc, __attribute__((unused)) char **argv)
{
    if (argc > 1)
        return bare_set_up(NULL) || run("out[0] = in[1024];", 1, 1);
    const struct CMUnitTest tests[] = {
        CUDA_TEST(every_thread_of_every_block_runs_once),
        CUDA_TEST(numbers_are_narrowed_as_documented),
        CUDA_TEST(shuffles_and_barriers_pass_values_on),
        CUDA_TEST(each_missing_barrier_gives_wrong_values),
        CUDA_TEST(a_vote_does_not_wait_for_threads_that_have_returned),
        CUDA_TEST(copies_have_landed_after_their_wait),
        CUDA_TEST(tensor_cores_multiply),
        CUDA_TEST(memory_starts_as_poison_in_each_block),
        CUDA_TEST(the_seed_decides_the_order_of_threads),
        CUDA_TEST(what_a_gpu_forbids_is_a_violation),
        CUDA_TEST(a_read_past_the_end_is_reported_by_address_sanitizer),
    };
    return cmocka_run_group_tests(tests, bare_set_up, NULL);
}
