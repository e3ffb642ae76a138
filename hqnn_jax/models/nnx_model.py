"""A Flax NNX module as a Linen module, so that everything that trains one trains the other."""

import functools
import inspect
import sys
from typing import Any

import flax.linen as nn
import jax

from hqnn_jax.errors import InputError


class NNXModel(nn.Module):
    """An NNX module that is built anew for each fit, from that fit's seed.

    Args:
        build: An NNX class or a function, called as `build(n_features, rngs=rngs)`. It may leave out the
            first argument, and gets `n_outputs` if it has an argument of that name. Given a module that is
            already built, every fit starts from that module's weights.
    """

    build: Any
    n_outputs: int = 1

    def __post_init__(self) -> None:
        if not callable(self.build):
            raise InputError(
                f"NNXModel takes an NNX class or a function that builds one, not {self.build!r}."
            )
        super().__post_init__()

    @property
    def is_built(self) -> bool:
        """Whether all seeds start from the same weights."""
        return isinstance(self.build, _nnx_module_type())

    @nn.compact
    def __call__(self, x: Any, train: bool = False) -> jax.Array:
        from flax import nnx

        # The key is kept, so that what the constructor draws and never trains is the same in every call.
        key = self.variable("frozen", "key", lambda: jax.random.key_data(self.make_rng("params"))).value
        module = self._new_module(x.shape[-1], jax.random.wrap_key_data(key))
        statistics = []
        for path, node in list(nnx.iter_graph(module)):
            name = ".".join(map(str, path))
            if isinstance(node, nnx.Param | nnx.BatchStat) and node.get_value() is not None:
                stored = self.variable(
                    "params" if isinstance(node, nnx.Param) else "batch_stats", name, node.get_value
                )
                node.set_value(stored.value)
                statistics += [(node, stored)] if isinstance(node, nnx.BatchStat) else []
            elif isinstance(node, nnx.RngKey) and self.has_rng("dropout"):
                node.set_value(self.make_rng("dropout"))
        module.train() if train else module.eval()
        outputs = module(x, **({"train": train} if "train" in inspect.signature(module).parameters else {}))
        for node, stored in statistics if train else ():
            stored.value = node.get_value()
        return outputs

    @nn.nowrap
    def _new_module(self, n_features: int, key: jax.Array) -> Any:
        from flax import nnx

        if self.is_built:
            return nnx.clone(self.build)
        default, dropout, shots = jax.random.split(key, 3)
        options: dict[str, Any] = {"rngs": nnx.Rngs(default, dropout=dropout, shots=shots)}
        signature = _signature(self.build)
        options |= {"n_outputs": self.n_outputs} if "n_outputs" in signature.parameters else {}
        for sizes in [(), (n_features,)]:
            try:
                signature.bind(*sizes, **options)
            except TypeError:
                continue
            return self.build(*sizes, **options)
        raise InputError(
            f"An NNX module is built as build(n_features, rngs=rngs), but this takes {signature}; "
            "fix its other arguments with functools.partial."
        )


def as_linen(model: Any) -> Any:
    """An NNX module, its class or a partial of that as an `NNXModel`; anything else as it is."""
    if isinstance(model, _nnx_module_type()):
        # A copy, since compiled code is kept by the model's identity and the user may go on changing theirs.
        return NNXModel(sys.modules["flax.nnx"].clone(model))
    maker = getattr(model, "func", model)
    return NNXModel(model) if isinstance(maker, type) and issubclass(maker, _nnx_module_type()) else model


def _signature(build: Any) -> inspect.Signature:
    """NNX's metaclass hides the arguments of a class, so they are read from its `__init__`."""
    whole = functools.partial(build)
    if isinstance(whole.func, type):
        whole = functools.partial(whole.func.__init__, None, *whole.args, **whole.keywords)  # type: ignore[misc]
    return inspect.signature(whole)


def _nnx_module_type() -> Any:
    # Without the import no NNX module can exist, so other users do not pay for it.
    return getattr(sys.modules.get("flax.nnx"), "Module", ())
