"""Run the notebooks, and leave their files as they are: python -m tests.run_notebooks [NOTEBOOK ...]"""

import sys
import tempfile
import time
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


def execute(notebook, **options):
    """Fill in the outputs, in an empty folder. A cell that raises ends the run with its traceback."""
    with tempfile.TemporaryDirectory() as folder:
        manager = AsyncKernelManager(
            # With no folder to find kernels in, "python3" is this interpreter.
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            kernel_name="python3",
            transport="ipc",
            ip=f"{folder}/kernel",
        )
        client = NotebookClient(notebook, km=manager, timeout=600, **options)
        return client.execute(cwd=folder, cleanup_kc=True)


def main(paths):
    if not paths:
        sys.exit("There is no notebook to run.")
    for path in paths:
        notebook, started = nbformat.read(path, as_version=4), time.perf_counter()
        nbformat.validate(notebook)
        if any(cell.get("outputs") for cell in notebook.cells):
            sys.exit(f"{path.name} is stored with outputs; clear them.")
        outputs = [output for cell in execute(notebook).cells for output in cell.get("outputs", [])]
        if warnings := [output.text for output in outputs if output.get("name") == "stderr"]:
            sys.exit(f"{path.name} warns:\n{''.join(warnings)}")
        print(f"{path.name}: {time.perf_counter() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]] or NOTEBOOKS)
