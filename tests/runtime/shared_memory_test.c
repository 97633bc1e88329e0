/* Tensors in shared memory. */
#include "tests/runtime/variables.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <weir/shared_memory.h>

static int64_t *elements(const weir_tensor *tensor)
{
    return weir_tensor_data(tensor);
}

TEST(a_second_mapping_sees_the_same_memory_and_outlives_the_first)
{
    int64_t length = (INT64_C(1) << 29) + 1; /* past 2^32 bytes, of which few are touched */
    weir_tensor *first, *second;
    ASSERT_OK(weir_tensor_create_shared(WEIR_I64, 1, &length, &first));
    int descriptor = weir_tensor_descriptor(first);
    ASSERT_OK(weir_tensor_map_shared(descriptor, WEIR_I64, 1, &length, &second));
    assert_true(fcntl(weir_tensor_descriptor(second), F_GETFD) & FD_CLOEXEC);
    assert_true(ftruncate(descriptor, 0) != 0 && ftruncate(descriptor, 16 * length) != 0);

    elements(first)[length - 1] = 7;
    weir_tensor_release(first);
    assert_int_equal(fcntl(descriptor, F_GETFD), -1);
    assert_true(elements(second)[0] == 0 && elements(second)[length - 1] == 7);
    weir_tensor_release(second);
}

TEST(a_child_writes_through_a_variable)
{
    weir_tensor *memory, *value = sample_vector(1, &(int64_t){9});
    ASSERT_OK(weir_tensor_create_shared(WEIR_I64, 1, &(int64_t){1}, &memory));
    weir_variable *variable;
    ASSERT_OK(weir_variable_create_in(memory, &variable));
    pid_t child = fork_with_alarm();
    if (child == 0) {
        variables_check(weir_assign(&variable, &value, 1, NULL));
        _exit(variable_number(variable) != 9);
    }
    expect_success(child);
    assert_int_equal(variable_number(variable), 9);
    assert_int_equal(weir_tensor_descriptor(value), -1);
    weir_variable_release(variable);
    weir_tensor_release(memory);
    weir_tensor_release(value);
}

TEST(memory_that_could_fault_is_refused)
{
    weir_tensor *empty, *tensor;
    ASSERT_OK(weir_tensor_create_shared(WEIR_F32, 1, &(int64_t){0}, &empty));
    ASSERT_FAILS(weir_tensor_map_shared(weir_tensor_descriptor(empty), WEIR_F32, 0, NULL, &tensor),
                 WEIR_INVALID_ARGUMENT, "takes 4 bytes, but the shared memory has 0");
    weir_tensor_release(empty);

    int unsealed = memfd_create("unsealed", MFD_CLOEXEC);
    assert_int_equal(ftruncate(unsealed, 4096), 0);
    ASSERT_FAILS(weir_tensor_map_shared(unsealed, WEIR_F32, 0, NULL, &tensor),
                 WEIR_INVALID_ARGUMENT, "sealed against shrinking");
    close(unsealed);
    ASSERT_FAILS(weir_tensor_map_shared(-1, WEIR_F32, 0, NULL, &tensor), WEIR_INVALID_ARGUMENT,
                 "descriptor -1");
    ASSERT_FAILS(weir_tensor_create_shared(WEIR_F32, 1, &(int64_t){-1}, &tensor),
                 WEIR_INVALID_ARGUMENT, "negative");

    struct rlimit old_limit;
    getrlimit(RLIMIT_FSIZE, &old_limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){3, old_limit.rlim_max});
    weir_status status = weir_tensor_create_shared(WEIR_F32, 0, NULL, &tensor);
    setrlimit(RLIMIT_FSIZE, &old_limit);
    ASSERT_FAILS(status, WEIR_SYSTEM_ERROR, "File too large");
    assert_null(tensor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_second_mapping_sees_the_same_memory_and_outlives_the_first),
        cmocka_unit_test(a_child_writes_through_a_variable),
        cmocka_unit_test(memory_that_could_fault_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
