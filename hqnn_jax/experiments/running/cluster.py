"""Running batches of fits on a Dask cluster."""

import io
import os
import pickle
import pkgutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from pennylane.transforms.core import Transform

from hqnn_jax.errors import InputError
from hqnn_jax.experiments.running.worker import Finished, Job, Runner, Worker
from hqnn_jax.records.record import FitKey
from hqnn_jax.settings.versions import is_library_name
from hqnn_jax.simulation.bounded_jit import forget_traces

try:
    import cloudpickle
    import distributed
except ImportError as error:
    raise InputError("A cluster needs Dask; install hqnn_jax with its `cluster` extra.") from error

_CONNECT_SECONDS = 10


class _Packer(cloudpickle.Pickler):
    """Dask's own way to send objects, but for PennyLane's transforms, which only travel by name.

    Every function that `qml.noise.partial_wires` makes refers to one.
    """

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, Transform) and is_library_name(item):
            return pkgutil.resolve_name, (f"{item.__module__}:{item.__name__}",)
        return super().reducer_override(item)


class _Carrier(distributed.WorkerPlugin):
    """Brings the experiment to each worker once. The scheduler keeps it, so it outlives any worker."""

    def __init__(self, worker: Worker, trace_anew: bool) -> None:
        packed = io.BytesIO()
        try:
            _Packer(packed).dump(worker)
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(
                f"The experiment cannot be sent to a cluster ({error}); take locks, open files and "
                "connections out of your objects, or run it without a cluster."
            ) from error
        self._packed, self._trace_anew = packed.getvalue(), trace_anew

    def setup(self, worker: Any) -> None:
        # JAX would reserve 75% of a GPU for each worker of the machine. It reads this when first used.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        self.worker: Worker = cloudpickle.loads(self._packed)
        if self._trace_anew:
            forget_traces()

    def teardown(self, worker: Any) -> None:
        self.worker.stop()


def _run_on_worker(carrier: str, job: Job) -> Finished:
    plugin: Any = distributed.get_worker().plugins[carrier]
    return plugin.worker.run(job)


@contextmanager
def on_cluster(worker: Worker, cluster: Any, *, trace_anew: bool) -> Iterator[Runner]:
    """Run jobs through a Dask client, or through a new one to a scheduler's address."""
    name = f"hqnn-jax-{uuid.uuid4().hex}"
    with ExitStack() as stack:
        client = stack.enter_context(_connect(cluster)) if isinstance(cluster, str) else cluster
        client.register_plugin(_Carrier(worker, trace_anew), name=name)
        stack.callback(client.unregister_worker_plugin, name)

        def run(jobs: Sequence[Job]) -> Iterator[Finished]:
            # Earlier jobs go first, so that a worker meets the fits of one split together.
            futures = [
                client.submit(_run_on_worker, name, job, pure=False, priority=-index)
                for index, job in enumerate(jobs)
            ]
            stack.callback(client.cancel, futures)
            for future in distributed.as_completed(futures, loop=client.loop):
                yield _result(future)
                future.release()

        yield run


def _result(future: Any) -> Finished:
    try:
        # Dask hands back a mapping's keys as plain tuples.
        return {FitKey(*key): fit for key, fit in future.result().items()}
    except (distributed.KilledWorker, distributed.CancelledError) as error:
        raise InputError(
            f"The cluster could not finish a fit ({type(error).__name__}); check the scheduler and the "
            "workers' memory, then run the same command again, which resumes a saved record."
        ) from error


def _connect(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r}; start one, and give its address as tcp://HOST:PORT."
        ) from error
