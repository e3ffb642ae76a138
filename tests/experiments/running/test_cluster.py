import os
import signal
import socket
import threading

import distributed
import pennylane as qml
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer

from hqnn_jax import Condition, Folds, InputError, decide, load_record, run
from hqnn_jax.circuits import Backend
from hqnn_jax.experiments.running import cluster as on_dask
from hqnn_jax.experiments.running.worker import Worker
from tests.experiments.toys import HYBRID, NETWORK, RECIPE, assert_same_fits, experiment, table

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    # Without a dashboard the scheduler still serves HTTP, so that is bound to the loopback address too.
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as started:
        yield started


@pytest.fixture(scope="module")
def work():
    conditions = {"hybrid": Condition(HYBRID, recipe=RECIPE), **experiment().conditions}
    many = experiment(conditions=conditions, n_seeds=4)
    return many, run(many)


def test_a_cluster_gives_the_local_scores_and_gets_the_data_once(cluster, work, monkeypatch):
    sent, reduce = [], Worker.__reduce__
    monkeypatch.setattr(Worker, "__reduce__", lambda worker: sent.append(worker) or reduce(worker))
    assert_same_fits(work[1], run(work[0], cluster=cluster.scheduler_address))
    assert len(sent) == 1
    with distributed.Client(cluster, set_as_default=False) as client:
        reserving = client.run(os.getenv, "XLA_PYTHON_CLIENT_PREALLOCATE")
    assert set(reserving.values()) == {os.getenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")}


def test_a_cluster_makes_the_same_choices_and_gives_the_same_answer(cluster):
    options = {"splits": Folds(4), "max_fits": 32, "recipe": RECIPE, "context": {}}
    local, remote = (
        decide({"toy": table()}, [HYBRID, NETWORK], cluster=where, **options)
        for where in (None, cluster.scheduler_address)
    )
    assert_same_fits(local.record, remote.record)
    assert remote.answers["toy"]["chosen"] == local.answers["toy"]["chosen"]
    assert remote.sentences() == local.sentences()


def test_killing_a_worker_in_mid_run_loses_nothing(cluster, work, tmp_path, monkeypatch):
    killed = []
    result = on_dask._result

    def kill_a_busy_worker(future):
        busy = [worker for worker, tasks in client.processing().items() if tasks]
        if not killed and list(tmp_path.glob("fits/*.npz")) and busy:
            killed.append(processes[busy[0]])
            os.kill(killed[0], signal.SIGKILL)
        return result(future)

    monkeypatch.setattr(on_dask, "_result", kill_a_busy_worker)
    with distributed.Client(cluster, set_as_default=False) as client:
        processes = client.run(os.getpid)
        run(work[0], tmp_path, cluster=client)
    assert killed
    assert_same_fits(work[1], load_record(tmp_path))


def test_a_noise_model_with_partial_wires_gives_the_local_scores(cluster):
    rule = qml.noise.partial_wires(qml.DepolarizingChannel, 0.1)
    noisy = HYBRID.clone(backend=Backend(noise=qml.NoiseModel({qml.noise.op_eq(qml.RX): rule})))
    work = experiment(conditions={"noisy": Condition(noisy, recipe=RECIPE)}, splits=Folds(2))
    assert_same_fits(run(work), run(work, cluster=cluster.scheduler_address))


def test_what_cannot_be_sent_is_refused(cluster):
    lock = threading.Lock()
    locking = Condition(LogisticRegression(), preprocess=FunctionTransformer(lambda x: lock and x))
    with pytest.raises(InputError, match=r"cannot be sent to a cluster.*lock"):
        run(experiment(conditions={"locking": locking}), cluster=cluster.scheduler_address)


def test_an_address_with_no_scheduler_gets_a_clear_message(monkeypatch):
    monkeypatch.setattr(on_dask, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            run(experiment(), cluster=f"tcp://127.0.0.1:{unused.getsockname()[1]}")
