"""Pipes close, disks fill up and cached files get cut short."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pytest

from hqnn_jax.cli import main, running
from hqnn_jax.cli.output import GuardedStream, print_file, say
from tests.experiments.toys import table

BASELINE = "baseline toy.csv --target a --task regression --no-hybrid --include linear --folds 3 --out run"
needs_a_full_disk = pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")


@pytest.fixture(autouse=True)
def in_a_folder_with_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt(
        "toy.csv", np.column_stack(table()), fmt="%.6g", delimiter=",", header="a,b,c,d,y", comments=""
    )


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        yield pipe


def test_the_report_is_written_though_nobody_reads_either_stream(closed_pipe):
    with redirect_stdout(closed_pipe), redirect_stderr(closed_pipe):
        assert main(BASELINE.split()) == 0
    assert Path("run/report.html").read_text().rstrip().endswith("</html>")


@needs_a_full_disk
@pytest.mark.parametrize("command", ["inspect toy.csv", "inspect toy.csv --json", "--help", "--version"])
def test_a_full_disk_gets_one_sentence(command, capsys):
    with Path("/dev/full").open("w") as full, redirect_stdout(full):
        assert main(command.split()) == 2
    [error] = [line for line in capsys.readouterr().err.splitlines() if line.startswith("error")]
    assert "standard output (No space left on device)" in error


def test_python_adds_nothing_on_leaving(closed_pipe):
    command = [sys.executable, "-m", "hqnn_jax", "--version"]
    done = subprocess.run(command, stdout=closed_pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (0, b"")


@needs_a_full_disk
def test_an_unbuffered_write_that_is_cut_short_is_noticed():
    code = """
import resource, sys
from hqnn_jax.cli.output import GuardedStream
resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
stream = GuardedStream(sys.stdout)
stream.write("x" * 100)
sys.exit(stream.failure.strerror)
"""
    with Path("small").open("w") as small:
        done = subprocess.run([sys.executable, "-uBc", code], stdout=small, stderr=subprocess.PIPE, text=True)
    assert done.stderr.strip() == "File too large"


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.parametrize("command", ["compare --help", "inspect łódź.csv", "inspect łódź.csv --target ż"])
def test_a_pipe_may_have_any_encoding(command, encoding):
    Path("łódź.csv").write_text("miasto ł,y\n1,żółw\n2,kot\n", encoding="utf-8")
    pipe = io.TextIOWrapper(io.BytesIO(), encoding)
    with redirect_stdout(pipe), redirect_stderr(pipe):
        assert main(command.split()) == (2 if "--target" in command else 0)
    assert (b"<Z>" if "--help" in command else rb"miasto \u0142") in pipe.buffer.getvalue()


def test_a_narrow_encoding_loses_no_minus_sign_and_no_cell():
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\n")
    with redirect_stdout(GuardedStream(pipe)):
        say("−0.5 ± 1")
        print_file("Łódź")
    assert pipe.buffer.getvalue() == "-0.5 ± 1\n".encode("cp1252") + "Łódź".encode()


def test_a_command_runs_with_no_standard_output():
    with redirect_stdout(None):
        assert main(["--version"]) == 0


@pytest.mark.slow
def test_a_damaged_compilation_cache_heals(tmp_path):
    code = """
import jax, numpy
from hqnn_jax.cli.running import keep_compiled_code
keep_compiled_code()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
for n in range(1, 6):
    jax.jit(jax.numpy.sin)(numpy.ones(n))
"""
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    environment["HQNN_JAX_CACHE"] = str(tmp_path)

    def run():
        subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", code], env=environment, check=True)

    run()
    folder = tmp_path / "compiled"
    running.remove_damaged_entries(folder)
    cut, empty, overwritten, untimed, sound = entries = sorted(folder.glob("*-cache"))
    cut.write_bytes(cut.read_bytes()[:-20])
    empty.write_bytes(b"")
    overwritten.write_bytes(bytes(overwritten.stat().st_size))
    Path(str(untimed).removesuffix("cache") + "atime").unlink()
    written = sound.stat().st_mtime_ns
    run()
    running.remove_damaged_entries(folder)
    assert sorted(folder.glob("*-cache")) == entries
    assert min(entry.stat().st_size for entry in entries) > 100
    assert sound.stat().st_mtime_ns == written


def test_a_cache_entry_is_read_only_once(tmp_path, monkeypatch):
    read = []
    monkeypatch.setattr(running, "_is_whole", lambda entry: read.append(entry.name) or True)
    for name in ("first-cache", "second-cache"):
        (tmp_path / name).write_bytes(b"code")
        running.remove_damaged_entries(tmp_path)
    assert read == ["first-cache", "second-cache"]
    assert (tmp_path / "second-atime").exists()
