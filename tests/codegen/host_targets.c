/* Lists the targets that tests run on. */
#include "tests/codegen/host_targets.h"

#include "runtime/program.h"
#include "tests/runtime/test.h"

size_t host_targets(cpu_target *out_targets)
{
    static const char *const names[MAX_HOST_TARGETS] = {"x86-64", "x86-64-v3", "x86-64-v4"};
    size_t count = 0;
    for (size_t i = 0; i < MAX_HOST_TARGETS; i++) {
        cpu_target *target = &out_targets[count];
        ASSERT_OK(target_find(names[i], target));
        if (!(target->features & ~host_features())) {
            count++;
        } else if (count && i == MAX_HOST_TARGETS - 1) {
            target->name = out_targets[count - 1].name;
            target->features = out_targets[count - 1].features;
            count++;
        }
    }
    return count;
}

weir_status load_for_target(const weir_graph *graph, const cpu_target *target,
                            weir_program **out_program)
{
    mapping bytes;
    TRY(compile_for_target(graph, NULL, target, &bytes));
    return program_from_bytes(bytes, out_program);
}
