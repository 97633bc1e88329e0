"""Keeps a block waiting for each worker of an inference stage.

Ray Data sends a block only once it has seen a CPU come free, which takes it up to 0.2 s, and for
its first second it does not know that there are any. A task sent early waits in Ray's own queue,
and starts as soon as its CPUs are granted.
"""

from __future__ import annotations

import functools
from typing import Any

import ray
from ray.data import DataContext, ExecutionResources
from ray.data._internal.execution.backpressure_policy import (
    ENABLED_BACKPRESSURE_POLICIES,
    ENABLED_BACKPRESSURE_POLICIES_CONFIG_KEY,
    ResourceBudgetBackpressurePolicy,
)
from ray.data._internal.execution.operators.task_pool_map_operator import TaskPoolMapOperator

_STAGE = "MapBatches(Infer)"


class Lookahead(ResourceBudgetBackpressurePolicy):  # type: ignore[misc]
    """Ray's budget, but an inference stage with the cluster to itself may ask for it twice over."""

    def can_add_input(self, op: Any) -> bool:
        if super().can_add_input(op):
            return True
        try:
            is_stage = isinstance(op, TaskPoolMapOperator) and _STAGE in op.name
            return is_stage and self._is_alone(op) and self._has_room(op)
        except AttributeError:  # A later Ray has moved what these read, which costs only speed.
            return False

    @functools.cached_property
    def _cluster(self) -> ExecutionResources:
        return ExecutionResources.from_resource_dict(ray.cluster_resources())

    def _is_alone(self, op: Any) -> bool:
        """Otherwise the extra tasks could starve another stage, or run beyond this one's share."""
        options = self._data_context.execution_options
        return (
            options.is_resource_limits_default()
            and not options.label_selector
            and not 0 < self._resource_manager.get_global_limits().cpu < self._cluster.cpu
            and list(filter(self._resource_manager.is_op_eligible, self._topology)) == [op]
        )

    def _has_room(self, op: Any) -> bool:
        wanted = op.current_logical_usage().add(op.incremental_resource_usage())
        budget = self._resource_manager.get_budget(op)
        output_bytes = op.metrics.obj_store_mem_max_pending_output_per_task or 0
        return bool(
            wanted.satisfies_limit(self._cluster.scale(2))
            and budget is not None
            and budget.object_store_memory >= output_bytes
        )


def install(context: DataContext) -> None:
    key = ENABLED_BACKPRESSURE_POLICIES_CONFIG_KEY
    policies = context.get_config(key, ENABLED_BACKPRESSURE_POLICIES)
    context.set_config(
        key, [Lookahead if p is ResourceBudgetBackpressurePolicy else p for p in policies]
    )
