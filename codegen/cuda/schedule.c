/* Picks a group's schedule. */
#include "codegen/cuda/schedule.h"

#include "codegen/cuda/threads.h"

lowering_list gpu_schedule(arena *a, const ir_graph *g, const fusion_group *group,
                           const cuda_target *target)
{
    gpu_scheduler s = {a, g, group, target, {0}};
    if (ir_is_always_empty(g, group->value))
        gpu_finish(&s, gpu_begin(&s, "empty", KIR_WARP), ir_size(g, 1));
    else if (group->kind == GROUP_ROW)
        gpu_schedule_rows(&s);
    else if (group->kind == GROUP_SERIAL && group->value->op == IR_SCATTER)
        gpu_schedule_scatter(&s);
    else if (group->kind == GROUP_SERIAL)
        gpu_schedule_scan(&s);
    else if (group->kind == GROUP_ANCHOR)
        gpu_schedule_product(&s);
    else if (group->kind == GROUP_ATTENTION)
        gpu_schedule_attention(&s);
    else
        gpu_schedule_map(&s, ir_size(g, 1));
    return s.versions;
}
