"""Ray for the tests. They need a process of their own, since Ray does not survive a fork."""

import tempfile

import pytest


@pytest.fixture(scope="session", autouse=True)
def ray_folder():
    """Ray's sockets need a short path. It keeps its token in the home folder."""
    with tempfile.TemporaryDirectory(prefix="ray") as folder, pytest.MonkeyPatch.context() as patch:
        for name in "RAY_TMPDIR", "HOME":
            patch.setenv(name, folder)
        patch.delenv("RAY_ADDRESS", raising=False)
        yield folder


@pytest.fixture(scope="module")
def cluster(ray_folder):
    """Two nodes on loopback, with one CPU each."""
    import ray.data
    from ray.cluster_utils import Cluster

    import weir.ray
    from weir.ray._instance import keeping_to_itself

    node = {"num_cpus": 1, "resources": {"TPU": 0}, "object_store_memory": 100 << 20}
    nodes = Cluster(enable_token_auth=False)
    try:
        with keeping_to_itself():
            nodes.add_node(include_dashboard=False, no_monitor=True, **node)
            nodes.add_node(**node)
        weir.ray.init(nodes.address)
        ray.data.DataContext.get_current().enable_progress_bars = False
        yield nodes
    finally:
        weir.ray.shutdown()
        nodes.shutdown()
