"""A Flax NNX module as a Linen module, so that everything that trains one trains the other."""

import functools
import inspect
import sys
from numbers import Number
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hqnn_jax.errors import InputError

# The usual names of the table's width. Any other argument with a default keeps it.
_WIDTHS = (
    "n_features",
    "num_features",
    "in_features",
    "n_inputs",
    "n_in",
    "din",
    "d_in",
    "in_dim",
    "input_dim",
)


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
        key = jax.random.wrap_key_data(key)
        module = self._new_module(x.shape[-1], key)
        before, kept = dict(nnx.iter_graph(module)), {}
        for path, node in before.items():
            if isinstance(node, nnx.RngKey) and self.has_rng("dropout"):
                node.set_value(self.make_rng("dropout"))
            elif (stored := self._stored(".".join(map(str, path)), node)) is not None:
                node.set_value(stored.value)
                kept[path] = stored
        module.train() if train else module.eval()
        offered: dict[str, Any] = {"train": train}
        taken = inspect.signature(module).parameters
        if "rngs" in taken:
            offered["rngs"] = _streams(self.make_rng("dropout") if self.has_rng("dropout") else key)
        outputs = module(x, **{name: value for name, value in offered.items() if name in taken})
        for path, node in nnx.iter_graph(module) if train else ():
            if path in kept and isinstance(node, nnx.Variable) and not isinstance(node, nnx.Param):
                kept[path].value = jax.tree.map(jnp.asarray, node.get_value())
            elif isinstance(node, jax.Array) and node is not before.get(path):
                raise InputError(
                    f"The module assigns the array {'.'.join(map(str, path))} as it runs, which would be "
                    "lost after each step; keep it in an nnx.Variable."
                )
        return outputs

    @nn.nowrap
    def _stored(self, name: str, node: Any) -> Any:
        """The Linen variable behind an NNX one. All numbers but the parameters are carried as statistics."""
        from flax import nnx

        if not isinstance(node, nnx.Variable) or isinstance(node, nnx.RngState):
            return None
        leaves = jax.tree.leaves(node.get_value())
        if isinstance(node, nnx.Param):
            return self.variable("params", name, node.get_value) if leaves else None
        numeric = leaves and all(isinstance(leaf, jax.Array | np.ndarray | Number) for leaf in leaves)
        if not numeric or not (self.is_initializing() or self.has_variable("batch_stats", name)):
            return None
        return self.variable("batch_stats", name, jax.tree.map, jnp.asarray, node.get_value())

    @nn.nowrap
    def _new_module(self, n_features: int, key: jax.Array) -> Any:
        from flax import nnx

        if self.is_built:
            return nnx.clone(self.build)
        options: dict[str, Any] = {"rngs": _streams(key)}
        signature = _signature(self.build)
        options |= {"n_outputs": self.n_outputs} if "n_outputs" in signature.parameters else {}
        fixed = functools.partial(self.build).keywords
        widths = [p for p in signature.parameters.values() if p.name in _WIDTHS and p.name not in fixed]
        options |= {p.name: n_features for p in widths if p.default is not p.empty}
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


def _streams(key: jax.Array) -> Any:
    default, dropout, shots = jax.random.split(key, 3)
    return sys.modules["flax.nnx"].Rngs(default, dropout=dropout, shots=shots)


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
