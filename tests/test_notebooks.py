"""The course's notebooks run, and are fit to be read as they are committed."""

import re
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


@each_notebook
def test_it_runs_and_the_exercise_is_unsolved(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    # Without directories to search, "python3" is this interpreter's own kernel.
    kernels = KernelSpecManager(kernel_dirs=[])
    manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=kernels)
    client = NotebookClient(notebook, manager, timeout=600, startup_timeout=300)
    client.execute(cwd=tmp_path, cleanup_kc=True)
    assert not [output.text for output in outputs(notebook) if output.get("name") == "stderr"]
    assert re.search("disagree|Not yet", str(notebook.cells[-1].outputs))


@each_notebook
def test_the_committed_outputs_are_small_and_clean(path):
    notebook, text = nbformat.read(path, as_version=4), path.read_text(encoding="utf-8")
    assert path.stat().st_size < 400_000
    assert any("image/png" in output.get("data", {}) for output in outputs(notebook))
    assert not re.search(r'"stderr"|"traceback"|vnd\.jupyter\.widget|site-packages', text)
