import json

import pytest
import typer

from tests.promises.interface import RELEASED, breaks, current_interface, describe_command, describe_object


def test_programs_written_against_the_release_keep_working():
    assert breaks(json.loads(RELEASED.read_text("utf-8")), current_interface()) == []


@pytest.mark.parametrize(
    ("later", "complaint"),
    [
        (lambda x, n=1, *, seed=0, more=None: 0, None),
        (lambda x=0, n=1, seed=0: 0, None),
        (lambda x, n=2, *, seed=0: 0, "f(n) changed"),
        (lambda x, n, *, seed=0: 0, "f(n) changed"),
        (lambda x, *, n=1, seed=0: 0, "f(n) changed"),
        (lambda x, more=0, n=1, *, seed=0: 0, "f(n) changed"),
        (lambda x, n=1, *, key=0: 0, "f(seed) is gone"),
        (lambda x, n=1, *, seed=0, more: 0, "f(more) is new"),
    ],
)
def test_the_guard_tells_a_break_from_an_addition(later, complaint):
    found = breaks(describe_object("f", lambda x, n=1, *, seed=0: 0), describe_object("f", later))
    assert [sentence.startswith(complaint) for sentence in found] == [True] * (complaint is not None)


def test_the_guard_sees_a_lost_flag_and_a_changed_default():
    def flags(command):
        application = typer.Typer(add_completion=False)
        application.command("go")(command)
        return dict(describe_command("go", typer.main.get_command(application)))

    def released(folds: int = 10, seeds: int = 1): ...

    def later(folds: int = 5): ...

    changed, lost = breaks(flags(released), flags(later))
    assert changed.startswith("go(--folds) changed") and lost == "go(--seeds) is gone"
