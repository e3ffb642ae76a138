import pytest

from hqnn_jax import experiments
from hqnn_jax.cli import main
from hqnn_jax.errors import InputError


@pytest.mark.parametrize(("flags", "context"), [([], None), (["--no-context"], {})])
def test_the_context_can_be_left_out(flags, context, monkeypatch):
    seen = {}

    def stop(*_, **options):
        seen.update(options)
        raise InputError("Stopped before training.")

    monkeypatch.setattr(experiments, "decide", stop)
    assert main(["decide", "breast-cancer", *flags]) == 2
    assert seen["context"] == context
