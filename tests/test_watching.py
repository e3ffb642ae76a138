import io
from types import SimpleNamespace

import nbformat
import pytest

import hqnn_jax as hq
from hqnn_jax import watching
from hqnn_jax.watching import Task, current, log, note, progress, task, track
from tests.experiments.toys import assert_same_fits, experiment
from tests.run_notebooks import execute


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(watching, "time", clock)
    return clock


def statuses(clock, total, durations):
    shown = []
    counted = Task("work", total, _show=lambda completed, status: shown.append(status))
    for seconds in durations:
        clock.now += seconds
        counted.advance()
    return shown


def test_without_a_watcher_loops_run_and_nothing_is_kept():
    log(loss=1.0)
    note(fact=1)
    assert current() is None and list(track(iter("abc"))) == ["a", "b", "c"]
    with progress(live=False) as run:
        assert run.report() == ""


def test_a_watcher_keeps_timings_series_and_facts(clock):
    with progress(live=False) as run:
        for step in track(range(3), "steps"):
            with task("inner"):
                clock.now += 2
            clock.now += 1
            log(loss=step)
        note(name="\x1b[2J")
    assert (run.timings, run.series) == ({"inner": 6, "steps": 9}, {"loss": [0, 1, 2]})
    assert run.report().splitlines()[1:] == ["steps: 9.00 s", "loss: 3 values, last 2", r"name: \x1b[2J"]


def test_the_innermost_watcher_is_current_until_it_is_left_even_by_an_error():
    with progress(live=False) as outer:
        with pytest.raises(KeyboardInterrupt), progress(live=False) as inner, task("broken"):
            assert current() is inner
            raise KeyboardInterrupt
        assert current() is outer
    assert (current(), list(inner.timings), list(outer.timings)) == (None, ["broken"], [])


def test_an_estimate_waits_for_grounds_and_leaves_out_the_slow_start(clock):
    shown = statuses(clock, 20, [100] + [2] * 19)
    assert shown[:7] == [f"{done}/20" for done in range(1, 8)]
    assert (shown[7], shown[-1]) == (f"8/20, about {12 * 2} s left", "20/20")


def test_compiling_withdraws_the_estimate_until_the_pace_is_known_again(clock):
    shown = []
    with progress(live=False), task("training", total=20) as counted:
        counted._show = lambda completed, status: shown.append(status)
        for fit in range(15):
            with task("compiling"):
                clock.now += 30 if fit == 10 else 0.01
            clock.now += 2
            counted.advance()
    assert "left" in shown[9]
    assert shown[10:] == ["11/20", "12/20", "13/20", "14/20", f"15/20, about {5 * 2} s left"]


@pytest.mark.parametrize(("total", "durations"), [(100, [60] + [0.001] * 49), (None, [5] * 20)])
def test_a_burst_or_an_unknown_total_gives_no_estimate(clock, total, durations):
    assert not any("left" in status for status in statuses(clock, total, durations))


@pytest.mark.parametrize(("stream", "live"), [(io.StringIO(), True), (Terminal(), False)])
def test_a_pipe_and_a_silent_watcher_get_nothing(stream, live):
    with progress(live, stream):
        list(track(range(3)))
    assert stream.getvalue() == ""


def test_a_terminal_gets_bars_whose_names_are_text():
    terminal = Terminal()
    with progress(stream=terminal), task("[bold]x\x07", total=3):
        pass
    assert r"[bold]x\x07" in terminal.getvalue() and "0/3" in terminal.getvalue()


def test_a_step_that_has_only_begun_and_counts_nothing_has_no_bar(monkeypatch):
    monkeypatch.setattr("rich.console.monotonic", lambda: 0.0)
    terminal = Terminal()
    with progress(stream=terminal), task("training", total=3), task("preparing"):
        pass
    assert "training" in terminal.getvalue() and "preparing" not in terminal.getvalue()


def test_watching_changes_no_number():
    terminal = Terminal()
    with progress(stream=terminal) as run:
        watched = hq.run(experiment())
    assert_same_fits(watched, hq.run(experiment()))
    assert {"compiling", "training"} <= set(run.timings) and "training" in terminal.getvalue()


IN_A_NOTEBOOK = """
import threading
from hqnn_jax.watching import progress, task

publisher, drawn = get_ipython().display_pub, threading.Event()
publish = publisher.publish

def publish_and_tell(data, *args, **options):
    publish(data, *args, **options)
    if "1/3" in data.get("text/plain", ""):
        drawn.set()

publisher.publish = publish_and_tell
with progress(), task("<script>", total=3) as counted:
    counted.advance()
    assert drawn.wait(60)
"""


def test_a_notebook_gets_one_output_that_is_redrawn_and_then_emptied():
    [cell] = execute(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(IN_A_NOTEBOOK)])).cells
    assert [output.data for output in cell.outputs] == [{"text/plain": ""}]
