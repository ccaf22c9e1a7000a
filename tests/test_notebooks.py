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

#: For the exercises of some notebooks: a wrong piece of code, and what mends it.
SOLUTIONS = {
    "11_multilevel": {'visits["baseline"].to_numpy()': 'visits["usual"].to_numpy()'},
    "01_coins": {
        "+ trials.sum()": "+ (trials - x).sum()",
        'Beta(1.5, 2.5), "toss": bernoulli(0.375)': 'Beta(8.5, 5.5), "toss": bernoulli(0.607)',
    },
    "02_gaussian_mean_and_precision": {
        "sum() / 2  #": "sum() / 2 + prior.kappa * n * (xbar - prior.mu) ** 2 / (2 * kappa)  #"
    },
    "03_gaussian_geometry": {"(g.tau + A.T @ L @ A).T": "np.linalg.inv(g.tau + A.T @ L @ A)"},
    "04_is_my_formula_right": {"beta + len(x))  #": "beta + exposure.sum())  #"},
    "09_gibbs_sampler": {"(shape - 1) * np.log": "shape * np.log"},
    "10_meta_analysis": {"weights = 1 / s": "weights = 1 / s**2"},
}


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


@each_notebook
@pytest.mark.slow
def test_it_runs_and_its_exercises_check_their_answers(path, tmp_path, monkeypatch):
    monkeypatch.setenv("TQDM_DISABLE", "1")  # whether a bar appears depends on the machine
    notebook = nbformat.read(path, as_version=4)
    count = len(notebook.cells)
    for wrong, right in SOLUTIONS.get(path.stem, {}).items():
        [exercise] = [cell for cell in notebook.cells[:count] if wrong in cell.source]
        notebook.cells.append(nbformat.v4.new_code_cell(exercise.source.replace(wrong, right)))
    # Without directories to search, "python3" is this interpreter's own kernel.
    kernels = KernelSpecManager(kernel_dirs=[])
    manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=kernels)
    client = NotebookClient(notebook, manager, timeout=600, startup_timeout=300)
    client.execute(cwd=tmp_path, cleanup_kc=True)
    assert not [output.text for output in outputs(notebook) if output.get("name") == "stderr"]
    assert re.search("disagree|Not yet", str(notebook.cells[count - 1].outputs))
    for solved in notebook.cells[count:]:
        assert re.match(r"(.*: |')agree", solved.outputs[-1].data["text/plain"])


@each_notebook
def test_the_committed_outputs_are_small_and_clean(path):
    notebook, text = nbformat.read(path, as_version=4), path.read_text(encoding="utf-8")
    assert path.stat().st_size < 400_000
    assert any("image/png" in output.get("data", {}) for output in outputs(notebook))
    assert not re.search(r'"stderr"|"traceback"|vnd\.jupyter\.widget|site-packages', text)
