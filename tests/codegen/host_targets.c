/* Lists the targets that tests run on. */
#include "tests/codegen/host_targets.h"

#include "codegen/options.h"
#include "runtime/program.h"
#include "tests/runtime/test.h"

cpu_target named_target(const char *name)
{
    cpu_target target;
    ASSERT_OK(target_find(name, &target));
    return target;
}

bool runnable_target(size_t index, cpu_target *out_target)
{
    static const char *const names[] = {"x86-64", "x86-64-v3", "x86-64-v4", "aarch64"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        *out_target = named_target(names[i]);
        bool runs = out_target->arch == host_arch() && !(out_target->features & ~host_features());
        if (runs && index-- == 0)
            return true;
    }
    return false;
}

static size_t list_targets(cpu_target *out_targets)
{
    size_t count = 0;
    for (cpu_target target; runnable_target(count, &target); count++)
        out_targets[count] = target;
    cpu_target widest = named_target("x86-64-v4"), best = named_target("native");
    if (best.features == widest.features)
        return count;
    widest.name = best.name;
    widest.arch = best.arch;
    widest.features = best.features;
    out_targets[count] = widest;
    return count + 1;
}

size_t host_targets(cpu_target *out_targets)
{
    size_t count = list_targets(out_targets);
#ifdef __has_feature
#if __has_feature(address_sanitizer)
    /* It watches the compiler, whose work is much the same for each, and not the kernels. */
    out_targets[0] = out_targets[count - 1];
    count = 1;
#endif
#endif
    return count;
}

weir_status load_for_target(const weir_graph *graph, const cpu_target *target,
                            weir_program **out_program)
{
    mapping bytes;
    TRY(compile_to_bytes(graph, &(weir_options){.targets = {.items = {*target}, .count = 1}},
                         &bytes));
    return program_from_bytes(bytes, out_program);
}
