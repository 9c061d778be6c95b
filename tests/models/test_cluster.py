import os
import subprocess
import sys

import pytest

from making import run_mdata

pytest.importorskip("ray")

# In a process of its own, as Ray reads its settings when it is imported.
KILL_ONE_OF_TWO = """
import sys, threading, time
import psutil
from ray.cluster_utils import Cluster
import mdata

cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
nodes = [cluster.add_node(num_cpus=1) for _ in range(2)]
cluster.wait_for_nodes()

def kill_one():
    def busy():
        children = psutil.Process().children(recursive=True)
        return [p for p in children if p.status() != "zombie" and "_on_worker" in " ".join(p.cmdline())]
    while len(busy()) < 2:
        time.sleep(0.1)
    time.sleep(0.5)
    alive = [p for p in psutil.Process().children(recursive=True) if p.status() != "zombie"]
    places = {c.laddr.ip for p in [psutil.Process(), *alive] for c in p.net_connections() if c.status == "LISTEN"}
    print("beyond loopback:", sorted(places - {"127.0.0.1", "::1", "::ffff:127.0.0.1"}))
    busy()[0].kill()
    print("killed", flush=True)

threading.Thread(target=kill_one, daemon=True).start()
try:
    print("scored", mdata.Project(sys.argv[1]).train(model="yolov3", steps=25, ray=cluster.address).covered)
finally:
    cluster.shutdown()
"""


@pytest.mark.slow
def test_folds_finish_on_two_workers_though_one_is_killed(imported):
    imported.kfold(2)
    on_loopback = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    command = [sys.executable, "-c", KILL_ONE_OF_TWO, imported.root]
    ended = subprocess.run(command, env=on_loopback, capture_output=True, text=True, timeout=240)
    assert {"killed", "scored 6", "beyond loopback: []"} <= set(ended.stdout.splitlines()), ended.stdout + ended.stderr


@pytest.mark.slow
def test_trials_run_on_a_local_cluster_that_the_command_starts(imported):
    ended = run_mdata(imported.root, "tune", "--final", "--ray", "--steps", 1, "--trials", 2, "--model", "yolov3")
    assert "a Ray cluster" in ended.stderr and "2 trials of 1 steps" in ended.stdout, ended.stderr


def test_a_worker_imports_nothing_of_the_store():
    code = "import sys, mdata.models.training.workers; print({'fiftyone', 'pymongo', 'mdata.store'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
