import importlib
import re
import shlex
from pathlib import Path

import pytest

from hqnn_jax.cli import main
from hqnn_jax.experiments import load_experiment

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHORTER = {
    "decide": ["--max-fits", "20"],
    "compare": ["--folds", "3"],
    "curve": ["--folds", "3", "--seeds", "1"],
}


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
@pytest.mark.slow
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, code in enumerate(blocks(page, "python"), 1):
        exec(compile(code, f"{page.name}, example {number}", "exec", dont_inherit=True), namespace)


@pytest.mark.slow
def test_every_command_of_the_guide_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    guide = ROOT / "docs" / "index.md"
    writes_table, circuit = blocks(guide, "python")
    exec(writes_table, {})
    Path("mine.py").write_text(circuit)
    for line in "".join(blocks(guide, "sh")).splitlines():
        arguments = shlex.split(line.removeprefix("hqnn-jax "))
        assert main([*arguments, *SHORTER.get(arguments[0], [])]) == 0, (line, capsys.readouterr().err)
    for name in [
        "run/report.html",
        "run/paper.tex",
        "formula.py",
        "explained/report.html",
        "circuit.qasm",
        "angles.csv",
    ]:
        assert Path(name).stat().st_size


def test_the_documented_experiment_file_loads(tmp_path):
    [text] = blocks(ROOT / "docs" / "experiments.md", "toml")
    (tmp_path / "experiment.toml").write_text(text)
    assert len(load_experiment(tmp_path / "experiment.toml").conditions) == 3


def test_the_api_page_lists_exactly_the_public_names():
    sections = re.findall(
        r"^## `([\w.]+)`\n(.*?)(?=^## |\Z)", (ROOT / "docs" / "api.md").read_text("utf-8"), re.DOTALL | re.M
    )
    exporting = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for path in (ROOT / "hqnn_jax").rglob("*.py")
        if re.search(r"^__all__", path.read_text("utf-8"), re.M)
    }
    assert {name for name, _ in sections} == exporting
    for name, text in sections:
        module = importlib.import_module(name)
        assert set(re.findall(r"`(\w+)`", text)) - {"jit", "vmap"} == set(module.__all__), name
        exported = [getattr(module, public) for public in module.__all__]
        assert [each for each in exported if callable(each) and not each.__doc__] == []
