"""Blocks wait in Ray's queue for a stage's workers, and still only the granted CPUs compute."""

import time

import numpy as np
import pytest
import ray.data

import weir
from ray_helpers import note, notes
from weir.ray._lookahead import TaskPoolMapOperator
from weir.ray._resources import fetch

MODEL = b'weir 1 input x: f32[n] output y = call("test", "Slow", [x])'
BLOCKS = 8


@pytest.fixture(scope="module", autouse=True)
def two_cpus(ray_folder):
    weir.ray.init(num_cpus=2, object_store_memory=100 << 20)
    ray.data.DataContext.get_current().enable_progress_bars = False
    yield
    weir.ray.shutdown()


@pytest.fixture
def rows(tmp_path):
    @weir.operator("test", "Slow")
    def slow(x):
        note(tmp_path / "running", 1)
        time.sleep(0.2)
        note(tmp_path / "running", -1)
        return -x

    blocks = [np.full(4, block, np.float32) for block in range(BLOCKS)]
    return ray.data.from_numpy(blocks).rename_columns({"data": "x"}).materialize()


@pytest.fixture
def most_sent(monkeypatch):
    """Reads a dataset, and gives the most tasks that its inference had at once."""
    counts, send = [], TaskPoolMapOperator._try_schedule_task

    def watched(op, *arguments, **options):
        send(op, *arguments, **options)
        if "Infer" in op.name:
            counts.append(op.num_active_tasks())

    def read(dataset):
        values = sorted(row["y"] for row in dataset.take_all())
        assert values == sorted(-np.repeat(range(BLOCKS), 4))
        return max(counts)

    monkeypatch.setattr(TaskPoolMapOperator, "_try_schedule_task", watched)
    return read


def most_running():
    return max(np.cumsum([int(change) for (change,) in notes("running")]))


def test_each_cpu_has_a_block_waiting_and_runs_one_at_a_time(rows, most_sent):
    assert most_sent(weir.ray.infer(rows, MODEL, batch_size=4)) == 4
    assert most_running() <= 2


def test_a_number_of_workers_is_kept_to(rows, most_sent):
    assert most_sent(weir.ray.infer(rows, MODEL, batch_size=4, workers=1)) == 1


def test_the_datasets_own_limit_is_kept_to(rows, most_sent):
    rows.context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(cpu=1)
    assert most_sent(weir.ray.infer(rows, MODEL, batch_size=4)) == 1


def test_no_block_waits_ahead_of_another_stage(rows, most_sent):
    results = weir.ray.infer(rows, MODEL, batch_size=4)
    assert most_sent(results.map_batches(lambda batch: batch, num_cpus=0.5)) <= 2


def test_a_task_that_fetches_lends_its_cpu_to_no_other():
    @ray.remote(num_cpus=0)
    def watch():
        time.sleep(1)  # Ray counts what is free some times a second.
        return ray.available_resources().get("CPU", 0)

    @ray.remote(num_cpus=2)
    def wait():
        return fetch(watch.remote())

    assert ray.get(wait.remote()) == 0
