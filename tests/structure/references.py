"""Summaries of long runs of ``pm.sample``: ``python -m tests.structure.references KIND NAME ...``.

Each run has 4 chains and seed 1, and is kept with its number of divergences. There are three kinds.

``quantiles``, of `models`, in ``references.json``: 5,000 draws a chain with ``target_accept=0.97``,
on the non-centred form where there is one. It keeps the 10%, 50% and 90% points of up to three
scalars of each variable, and the lesser of their bulk and tail effective sizes.

``moments``, of `latent_models`, in ``latent_references.json``: 4,000 draws a chain with
``target_accept=0.95``, on the form that NUTS samples better. It keeps the `Moments` of every scalar
of a small variable, and of four scalars of a large one.

``mixtures``, of `mixture_models`, in ``mixture_references.json``: the same with 2,500 draws a chain
and ``target_accept=0.8``, on the ordered form. ``three_normals`` starts without jitter.
"""

import functools
import json
import sys
from pathlib import Path
from typing import NamedTuple

import arviz_stats
import numpy as np
import pymc as pm

from . import latent_models, mixture_models, models

PATH = Path(__file__).with_suffix(".json")
LATENT_PATH = PATH.with_name("latent_references.json")
MIXTURE_PATH = PATH.with_name("mixture_references.json")
LEVELS = np.array([0.1, 0.5, 0.9])
BUILDERS = {
    "schools": functools.partial(models.schools, centred=False),
    "dyes": functools.partial(models.dyes, centred=False),
    "radon_slopes": functools.partial(models.radon, slopes=True),
    "sleepstudy_correlated": functools.partial(models.sleepstudy, correlated=True),
}


def scalars(values):
    """The first scalars of a variable, each by chain and draw."""
    flat = values.to_numpy().reshape(*values.shape[:2], -1)
    return [flat[:, :, i] for i in range(min(flat.shape[2], 3))]


def effective_size(draws):
    bulk = arviz_stats.ess(draws, chain_axis=0, draw_axis=1)
    tail = arviz_stats.ess(draws, chain_axis=0, draw_axis=1, method="tail", prob=(0.1, 0.9))
    return float(min(bulk, tail))


def long_run(model, draws, target_accept, **options):
    """The posterior, and the number of divergences."""
    idata = pm.sample(
        draws,
        chains=4,
        cores=1,
        target_accept=target_accept,
        random_seed=1,
        model=model,
        quiet=True,
        **options,
    )
    return idata.posterior, int(idata.sample_stats["diverging"].sum())


def quantiles_run(name):
    model = (BUILDERS.get(name) or getattr(models, name))()
    posterior, divergences = long_run(model, 5000, 0.97)
    variables = {
        key: [
            [*(float(f"{q:.8g}") for q in np.quantile(v, LEVELS)), round(effective_size(v))]
            for v in scalars(values)
        ]
        for key, values in posterior.items()
        if not key.startswith(("z", "chol_corr"))
    }
    return {"divergences": divergences, "variables": variables}


class Moments(NamedTuple):
    """A scalar's mean and sd, their Monte Carlo errors, and its bulk effective size."""

    mean: float
    mean_error: float
    sd: float
    sd_error: float
    ess: float

    @classmethod
    def of(cls, draws):
        """From draws by chain and draw. ArviZ's errors depend on the units, so it gets none."""
        mean, sd = draws.mean(), draws.std(ddof=1)
        standard, axes = (draws - mean) / sd, {"chain_axis": 0, "draw_axis": 1}
        mean_error = sd * arviz_stats.mcse(standard, method="mean", **axes)
        sd_error = sd * arviz_stats.mcse(standard, method="sd", **axes)
        ess = arviz_stats.ess(standard, **axes)
        return cls(*map(float, (mean, mean_error, sd, sd_error, ess)))


def by_scalar(values):
    """A variable's draws by scalar, chain and draw."""
    return np.moveaxis(values.to_numpy().reshape(*values.shape[:2], -1), 2, 0)


def moments_run(name, catalogue=latent_models, draws=4000, target_accept=0.95, **options):
    """``variables`` holds the `Moments` by name and flat index, for what both forms have."""
    build, centred = catalogue.MODELS[name], name in catalogue.BEST_CENTRED
    posterior, divergences = long_run(build(centred), draws, target_accept, **options)
    other_form = build(not centred)
    variables = {}
    for key in sorted(posterior.keys() & other_form.named_vars.keys()):
        values = by_scalar(posterior[key])
        count = len(values) if len(values) <= 10 else 4
        variables[key] = {
            str(i): [float(f"{figure:.6g}") for figure in Moments.of(values[i])]
            for i in np.linspace(0, len(values) - 1, count).astype(int)
            if not np.allclose(values[i], 1)  # the diagonal of a correlation matrix
        }
    return {"divergences": divergences, "variables": variables}


def mixture_run(name):
    options = dict(mixture_models.NO_JITTER) if name == "three_normals" else {}
    return moments_run(name, mixture_models, 2500, 0.8, compile_kwargs=options)


def z_scores(posterior, run):
    """How far each mean and sd is from that of a `moments_run`, in joint Monte Carlo errors."""
    scores = {}
    for key, rows in run["variables"].items():
        values = by_scalar(posterior[key])
        for index, row in rows.items():
            ours, theirs = Moments.of(values[int(index)]), Moments(*row)
            mean_error = np.hypot(ours.mean_error, theirs.mean_error)
            sd_error = np.hypot(ours.sd_error, theirs.sd_error)
            scores[f"mean of {key}[{index}]"] = (ours.mean - theirs.mean) / mean_error
            scores[f"sd of {key}[{index}]"] = (ours.sd - theirs.sd) / sd_error
    return scores


def least_ess(posterior, model):
    """The least bulk effective size of any free scalar."""
    variables = (posterior[variable.name].to_numpy() for variable in model.free_RVs)
    return min(float(np.min(arviz_stats.ess(v, chain_axis=0, draw_axis=1))) for v in variables)


def store(path, name, run):
    """Add or replace one run, on a line of its own."""
    found = json.loads(path.read_text()) if path.exists() else {}
    found[name] = run
    lines = ",\n".join(f'"{key}": {json.dumps(run)}' for key, run in sorted(found.items()))
    path.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    kinds = {"quantiles": (PATH, quantiles_run), "moments": (LATENT_PATH, moments_run)}
    kinds["mixtures"] = MIXTURE_PATH, mixture_run
    path, make = kinds[sys.argv[1]]
    for name in sys.argv[2:]:
        store(path, name, make(name))
