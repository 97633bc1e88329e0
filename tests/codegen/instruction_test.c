/* Runs the kernel IR's lane, memory and control instructions on each instruction set of the host.
 * Its arithmetic is covered by math_test.c. */
#include "tests/codegen/kernel_runner.h"

#include <sys/mman.h>
#include <unistd.h>

enum { MAX_LANES = 64 };

static cpu_target target; /* the one under test */

static kir_value buffer_at(kir_builder *k, int slot)
{
    return kir_argument(k, KIR_BUFFER, slot);
}

static void append_result(kir_builder *k, int64_t *count, kir_value x)
{
    store_elements(k, 1, WEIR_I32, kir_i64(k, *count), kir_convert(k, x, WEIR_I32));
    *count += kir_type_of(k, x).lanes;
}

TEST(lanes_are_made_chosen_and_extracted)
{
    for (int lanes = 2; lanes <= MAX_LANES; lanes *= 2) {
        kir_builder k;
        kir_begin(&k, *state, "lanes");
        int64_t count = 0;
        kir_value scalar = load_elements(&k, 0, WEIR_F32, 1, kir_i64(&k, 0));
        kir_value lane = kir_lane(&k, kir_vector(WEIR_F32, lanes));
        kir_value x = kir_fma(&k, lane, scalar, scalar);
        append_result(&k, &count, x);
        append_result(&k, &count, kir_select(&k, kir_with(&k, IR_LT, scalar, 0), x, lane));
        append_result(&k, &count, kir_extract(&k, x, lanes / 2, lanes / 2));
        append_result(&k, &count, kir_extract(&k, x, lanes - 1, 1));
        append_result(&k, &count, kir_any(&k, kir_with(&k, IR_EQ, x, 3 * lanes)));
        append_result(&k, &count, kir_any(&k, kir_with(&k, IR_EQ, x, 1)));

        int32_t results[3 * MAX_LANES];
        call_kernel(load_kernel(&k, &target), (void *[]){&(float){3}, results}, 1);
        const int32_t *next = results;
        for (int i = 0; i < lanes; i++)
            assert_int_equal(*next++, 3 * i + 3);
        for (int i = 0; i < lanes; i++)
            assert_int_equal(*next++, i);
        for (int i = lanes / 2; i < lanes; i++)
            assert_int_equal(*next++, 3 * i + 3);
        assert_memory_equal(next, ((int32_t[]){3 * lanes, 1, 0}), 3 * sizeof *next);
    }
}

TEST(exchanges_transpose)
{
    for (int n = 2; n <= 16; n *= 2) {
        kir_builder k;
        kir_begin(&k, *state, "transpose");
        kir_value rows[16];
        int64_t count = 0;
        for (int64_t i = 0; i < n; i++)
            rows[i] = load_elements(&k, 0, WEIR_I32, n, kir_i64(&k, i * n));
        kir_transpose(&k, rows, n);
        for (int i = 0; i < n; i++)
            append_result(&k, &count, rows[i]);

        int32_t x[256], y[256];
        for (int i = 0; i < n * n; i++)
            x[i] = i;
        call_kernel(load_kernel(&k, &target), (void *[]){x, y}, 1);
        for (int i = 0; i < n * n; i++)
            assert_int_equal(y[i], i % n * n + i / n);
    }
}

/* Copies the first `end_tile` elements of buffer 0 to buffer 1, and whole vectors to the others:
 * what it loaded, and what it gathered in reverse. */
static kir_kernel masked_copy(arena *a, weir_dtype dtype, int lanes)
{
    kir_builder k;
    kir_begin(&k, a, "masked");
    kir_value count = kir_argument(&k, KIR_END_TILE, 0);
    kir_value lane = kir_lane(&k, kir_vector(WEIR_I64, lanes));
    kir_value mask = kir_binary(&k, IR_LT, lane, count);
    kir_value x = kir_load(&k, kir_vector(dtype, lanes), buffer_at(&k, 0), mask, true);
    kir_prefetch(&k, kir_advance(&k, buffer_at(&k, 0), count, 64), 1);
    kir_prefetch(&k, kir_advance(&k, buffer_at(&k, 1), count, 64), 2);
    kir_store(&k, buffer_at(&k, 1), x, mask);
    kir_store(&k, buffer_at(&k, 2), x, KIR_NO_VALUE);
    kir_value reversed = kir_binary(&k, IR_SUB, kir_with(&k, IR_SUB, count, 1), lane);
    kir_store(&k, buffer_at(&k, 3), kir_gather(&k, dtype, buffer_at(&k, 0), reversed, mask, true),
              KIR_NO_VALUE);
    return k.kernel;
}

static void check_masked_copy(format_kernel_function *kernel, size_t element, size_t lanes,
                              char *source_end, char *copy_end)
{
    for (size_t count = 0; count <= lanes; count++) {
        size_t size = count * element;
        char *source = source_end - size, *copy = memset(copy_end - size, 0, size);
        char loaded[8 * MAX_LANES], gathered[8 * MAX_LANES];
        for (size_t i = 0; i < size; i++)
            source[i] = (char)(1 + i % 101);
        call_kernel(kernel, (void *[]){source, copy, loaded, gathered}, (int64_t)count);
        assert_memory_equal(copy, source, size);
        for (size_t i = 0; i < lanes * element; i++) {
            assert_int_equal(loaded[i], i < size ? source[i] : 0);
            assert_int_equal(gathered[i],
                             i < size ? source[(count - 1 - i / element) * element + i % element]
                                      : 0);
        }
    }
}

TEST(masked_lanes_stay_off_a_guard_page)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 4 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(pages, page, PROT_READ | PROT_WRITE), 0);
    assert_int_equal(mprotect(pages + 2 * page, page, PROT_READ | PROT_WRITE), 0);

    static const weir_dtype dtypes[] = {WEIR_U8, WEIR_U16, WEIR_F32, WEIR_I64};
    static const int lane_counts[] = {1, 2, 4, 8, 16, MAX_LANES};
    for (size_t d = 0; d < COUNT_OF(dtypes); d++) {
        kir_kernel kernels[COUNT_OF(lane_counts)];
        for (size_t i = 0; i < COUNT_OF(kernels); i++)
            kernels[i] = masked_copy(*state, dtypes[d], lane_counts[i]);
        format_kernel_function **code = load_kernels(*state, &target, kernels, COUNT_OF(kernels));
        for (size_t i = 0; i < COUNT_OF(kernels); i++)
            check_masked_copy(code[i], dtype_size(dtypes[d]), (size_t)lane_counts[i], pages + page,
                              pages + 3 * page);
    }
    munmap(pages, 4 * page);
}

TEST(a_gather_needs_no_mask_and_a_load_sees_a_store)
{
    kir_builder k;
    kir_begin(&k, *state, "memory");
    kir_value scratch = kir_argument(&k, KIR_SCRATCH, 0);
    kir_value offsets = kir_with(&k, IR_MUL, kir_lane(&k, kir_vector(WEIR_I64, 4)), -2);
    int64_t count = 0;
    for (int start = 6; start <= 7; start++) {
        kir_value from = kir_advance(&k, buffer_at(&k, 0), kir_i64(&k, start), 4);
        kir_store(&k, scratch, kir_gather(&k, WEIR_I32, from, offsets, KIR_NO_VALUE, true),
                  KIR_NO_VALUE);
        kir_value middle = kir_advance(&k, scratch, kir_i64(&k, 1), 4);
        append_result(&k, &count,
                      kir_load(&k, kir_vector(WEIR_I32, 2), middle, KIR_NO_VALUE, false));
    }
    int32_t x[] = {10, 11, 12, 13, 14, 15, 16, 17}, y[4];
    call_kernel(load_kernel(&k, &target), (void *[]){x, y}, 1);
    assert_memory_equal(y, ((int32_t[]){14, 12, 15, 13}), sizeof y);
}

TEST(loops_branches_and_variables_nest)
{
    kir_builder k;
    kir_begin(&k, *state, "control");
    kir_value sum = kir_variable(&k, kir_i64(&k, 1));
    kir_value i = for_each_tile(&k, 1);
    kir_value j = kir_for(&k, i, kir_argument(&k, KIR_DIM, 1), 3);
    kir_if(&k, kir_with(&k, IR_EQ, kir_with(&k, IR_AND, j, 1), 0));
    kir_set(&k, sum, kir_binary(&k, IR_ADD, kir_get(&k, sum), j));
    kir_else(&k);
    kir_set(&k, sum, kir_with(&k, IR_MUL, kir_get(&k, sum), 1000003));
    kir_end(&k);
    kir_end(&k);
    kir_end(&k);
    kir_store(&k, buffer_at(&k, 0), kir_get(&k, sum), KIR_NO_VALUE);
    format_kernel_function *kernel = load_kernel(&k, &target);

    static const int64_t cases[][3] = {{0, 0, 9}, {5, 2, 9}, {0, 1, 0}, {0, 1, 1}, {-4, 20, 17}};
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        uint64_t expected = 1, got, scratch[8];
        for (int64_t tile = cases[c][0]; tile < cases[c][1]; tile++)
            for (int64_t n = tile; n < cases[c][2]; n += 3)
                expected = n & 1 ? expected * 1000003 : expected + (uint64_t)n;
        const int64_t dims[] = {-1, cases[c][2]};
        assert_int_equal(kernel((void *[]){&got}, dims, cases[c][0], cases[c][1], scratch), 0);
        assert_int_equal(got, expected);
    }
}

TEST(a_fault_stops_the_kernel_and_reports_the_index)
{
    kir_builder k;
    kir_begin(&k, *state, "fault");
    kir_value i = for_each_tile(&k, 1), size = kir_argument(&k, KIR_DIM, 0);
    kir_value index = load_elements(&k, 0, WEIR_I64, 1, i);
    kir_if(&k, kir_binary(&k, IR_LE, size, index));
    kir_fault(&k, 2, index, size);
    kir_end(&k);
    store_elements(&k, 1, WEIR_I64, i, index);
    kir_end(&k);
    format_kernel_function *kernel = load_kernel(&k, &target);

    int64_t x[] = {4, 77, 1}, y[3] = {0}, scratch[8];
    assert_int_equal(kernel((void *[]){x, y}, (int64_t[]){5}, 0, 3, scratch), 3);
    assert_memory_equal(scratch, ((int64_t[]){77, 5}), 2 * sizeof *scratch);
    assert_memory_equal(y, ((int64_t[]){4, 0, 0}), sizeof y);
    assert_int_equal(kernel((void *[]){x, y}, (int64_t[]){78}, 0, 3, scratch), 0);
}

TEST(a_conversion_out_of_range_spoils_nothing_else)
{
    kir_builder k;
    kir_begin(&k, *state, "conversion");
    kir_value any = kir_convert(&k, kir_number(&k, kir_vector(WEIR_F32, 1), 1e30), WEIR_I32);
    int64_t count = 0;
    append_result(&k, &count, kir_with(&k, IR_OR, any, -1));
    int32_t y = 0;
    call_kernel(load_kernel(&k, &target), (void *[]){NULL, &y}, 1);
    assert_int_equal(y, -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(lanes_are_made_chosen_and_extracted),
        ARENA_TEST(exchanges_transpose),
        ARENA_TEST(masked_lanes_stay_off_a_guard_page),
        ARENA_TEST(a_gather_needs_no_mask_and_a_load_sees_a_store),
        ARENA_TEST(loops_branches_and_variables_nest),
        ARENA_TEST(a_fault_stops_the_kernel_and_reports_the_index),
        ARENA_TEST(a_conversion_out_of_range_spoils_nothing_else),
    };
    int failures = 0;
    for (size_t t = 0; runnable_target(t, &target); t++)
        failures += cmocka_run_group_tests_name(target.name, tests, NULL, NULL);
    return failures;
}
