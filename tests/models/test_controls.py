import flax.linen as nn
import jax
import numpy as np
import pytest

from hqnn_jax.circuits import Backend, Circuit
from hqnn_jax.errors import InputError
from hqnn_jax.models import (
    MLP,
    VQC,
    ParallelHybrid,
    QuantumLayer,
    SerialHybrid,
    circuit_summary,
    classical_baseline,
    count_parameters,
    execution_plan,
    frozen_control,
    published_shnn,
    separable_control,
)
from tests.circuits.reference import ENTANGLERS, quick


class TwoCircuits(nn.Module):
    @nn.compact
    def __call__(self, x):
        shared = QuantumLayer(Circuit(4))
        z = shared(x) + shared(2 * x)
        return nn.Dense(2)(QuantumLayer(Circuit(4, readout="first"))(z))


@pytest.mark.parametrize(
    ("model", "n_features", "total", "live", "hidden", "control_size"),
    [
        (published_shnn(), 8, 122, 102, (10,), 101),
        (SerialHybrid(Circuit()), 30, 305, 297, (9,), 289),
        (ParallelHybrid(Circuit()), 30, 1089, 1081, (20, 20), 1061),
        (VQC(Circuit(4)), 4, 29, 25, (4,), 25),
        (SerialHybrid(Circuit(4), n_outputs=3), 5, 63, 59, (6,), 57),
        (TwoCircuits(), 4, 52, 36, (5,), 37),
    ],
)
def test_sizes_of_hybrids_and_their_controls(model, n_features, total, live, hidden, control_size):
    assert count_parameters(model, n_features=n_features) == (total, live)
    control = classical_baseline(model, n_features=n_features)
    assert control.hidden == hidden
    assert control.activation == ("relu" if len(hidden) == 2 else "tanh")
    assert count_parameters(control, n_features=n_features) == (control_size, control_size)


def test_a_tie_goes_to_the_smaller_control():
    model = VQC(Circuit(2, 2, entangler="hardware_efficient"))
    assert count_parameters(model, n_features=2).live == 7
    assert [count_parameters(MLP((width,)), n_features=2).total for width in (1, 2)] == [5, 9]
    assert classical_baseline(model, n_features=2).hidden == (1,)


def test_a_further_layer_fills_the_gap_between_two_widths():
    model = VQC(Circuit(5, 3, encoding="amplitude"))
    live = count_parameters(model, n_features=30).live
    assert [count_parameters(MLP((width,)), n_features=30).total for width in (1, 2)] == [33, 65]
    assert (
        live == 46
        and abs(count_parameters(classical_baseline(model, n_features=30), n_features=30).total - live) <= 1
    )


def test_a_model_that_is_smaller_than_any_mlp_has_no_control():
    with pytest.raises(InputError, match=r"49 live parameters.* 241 features has 244"):
        classical_baseline(VQC(Circuit(8, 2, encoding="amplitude")), n_features=241)


def test_settings_carry_over_to_the_control():
    control = classical_baseline(published_shnn(dropout=0.2, dense_init="fan_in", n_outputs=4), n_features=8)
    assert (control.dropout, control.dense_init, control.n_outputs) == (0.2, "fan_in", 4)


@pytest.mark.parametrize("entangler", ENTANGLERS)
def test_the_separable_control_keeps_its_weights_and_loses_every_two_qubit_gate(entangler):
    model = VQC(Circuit(3, encoding="iqp", entangler=entangler))
    before, after = circuit_summary(model), circuit_summary(separable_control(model))
    assert (after.n_two_qubit_gates, after.n_parameters) == (0, before.n_parameters)
    assert after.n_gates == before.n_gates - before.n_two_qubit_gates


def test_the_frozen_control_starts_from_the_same_weights():
    model, x = VQC(Circuit(2)), np.zeros((1, 2))
    free, frozen = quick(lambda key: [m.init(key, x) for m in (model, frozen_control(model))])(
        jax.random.key(0)
    )
    jax.tree.map(np.testing.assert_array_equal, free["params"], frozen["params"] | frozen["frozen"])
    assert count_parameters(frozen_control(model), n_features=2) == (3, 3)


@pytest.mark.parametrize("control", [separable_control, frozen_control])
def test_a_model_without_the_field_has_no_such_control(control):
    with pytest.raises(InputError, match="has no field"):
        control(TwoCircuits())


def test_counting_and_planning_compile_nothing(caplog):
    model = SerialHybrid(Circuit(5, 3), backend=Backend(shots=7))
    with jax.log_compiles():
        circuit_summary(model, n_features=11)
        execution_plan(model, n_features=11, batch_size=13)
    assert any("tracing" in message for message in caplog.messages)
    assert not any("Compiling" in message for message in caplog.messages)


def test_a_summary_needs_the_width_only_where_it_matters():
    assert circuit_summary(Circuit(4)).n_parameters == 24
    with pytest.raises(InputError, match="n_features"):
        circuit_summary(SerialHybrid())
