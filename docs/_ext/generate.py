"""Write ``generated/``: the API reference and copies of the notebooks.

Run as a script, this rewrites ``catalogue.md``, which is committed so that its links work anywhere.
"""

import inspect
import pkgutil
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import bayes_dens as bd
from bayes_dens.conjugate.family import HOOKS
from bayes_dens.datasets.examples import EXAMPLES, Example
from bayes_dens.results import typeset

#: The API reference: a page's title, and the packages whose public names it lists.
PAGES = {
    "Conjugate models": ("conjugate", "regression", "changepoints", "results"),
    "Distributions": ("distributions",),
    "Checking": ("checking",),
    "Sampling": ("structure",),
    "Decisions": ("decisions",),
    "Hierarchical models": ("hierarchical",),
    "Survival": ("survival",),
    "Mixtures": ("mixtures",),
    "Density estimates": ("nonparametric",),
    "Errors": ("errors",),
}
#: What else a page lists: results that users get but do not build, and the tools of a subpackage.
MORE = {
    "Conjugate models": [
        "regression.fit.RegressionFit",
        "changepoints.fit.Changepoints",
        "conjugate.explain.Explanation",
        "conjugate.Family",
        *(
            f"conjugate.{name}"
            for name in ("Column", "Rows", "Rule", "Derivation", "Moments", "Maximum")
        ),
    ],
    "Distributions": [
        f"distributions.{name}" for name in bd.distributions.__all__ if name not in bd.__all__
    ]
    + ["distributions.change.ChangedDensity"],
    "Checking": [
        "testing.assert_posterior",
        "checking.formulas.search.FormulaReport",
        "checking.formulas.search.Counterexample",
        "checking.methods.closed_form.Identified",
    ],
    "Sampling": [
        "structure.plan.CollapsePlan",
        "structure.conditionals.Conditionals",
        "structure.conditionals.Conditional",
    ],
    "Decisions": ["decisions.tables.Comparison", "decisions.tables.ExperimentPlan"],
    "Hierarchical models": ["hierarchical.summaries.PopulationPosterior"],
    "Survival": ["survival.fit.WeibullFit"],
    "Mixtures": [
        "mixtures.fit.MixtureFit",
        "mixtures.likelihood.MaximumLikelihoodFit",
        "mixtures.density.MixtureDensity",
    ],
    "Density estimates": [
        "nonparametric.histogram.HistogramFit",
        "nonparametric.kernel.KernelFit",
        "nonparametric.neighbors.NeighborsFit",
    ],
}
#: Methods that these classes define are listed once, with them, and not with every subclass.
BASES = "Distribution, Univariate, Joint, ConjugateModel, BaseException"
#: Members that only the package itself needs.
PLUMBING = (
    "aligned, at_cells, by_row, digest, event_labels, from_parts, groups, map_batch, parts, raw, "
    "relabel, setting, variables_axis, moments, require_proper, mixtures"
)


def _code(names: Any) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _columns(columns: dict[str, Any]) -> list[str]:
    return [
        f"`{key}=`: {'a table, a row an observation' if column.ndim else column.domain.description}"
        + ("" if column.default is None else f" (default {column.default:g})")
        for key, column in columns.items()
    ]


def _reference(example: Example) -> str:
    if example.model.reference is None:
        return "none"
    fit = example.model.with_prior("reference").fit(example.data, **example.extras)
    limits = []
    for key, value in fit.aligned.family.prior.shown().items():
        if np.ndim(value) == 2:
            limits += [f"{typeset.symbol(key + '_0')}{'^{-1}' * bool(np.isinf(value).any())} = 0"]
        elif key != "mu":
            grows = isinstance(example.model, bd.LinearRegression) and key == "alpha"
            limits += [
                f"{typeset.symbol(key + '_0')} = {'-d/2' if grows else typeset.value(value)}"
            ]
    columns = ", for $d$ coefficients" * isinstance(example.model, bd.LinearRegression)
    return f"the limit ${r',\ '.join(limits)}${columns}"


def _entry(name: str, example: Example) -> Iterator[str]:
    model, rule = example.model, example.model.rule
    fit = model.fit(example.data, **example.extras)
    needed = (key for key, column in model.future.items() if column.default is None)
    predictive = fit.predictive(**{key: example.extras.get(key, 2) for key in needed})
    symbols = fit.aligned.family.symbols(fit.aligned.statistics)
    unknowns = [f"`{key}` (${typeset.symbol(key)}$)" for key in model.unknowns]
    extras = _columns(model.extras) + ["`success=`: the label of a success"] * (
        model.data.kind == "outcome"
    )
    data = (
        "labels, or one-hot rows" if model.data.kind == "category" and not model.data.ndim else None
    )
    facts = {
        "Unknown": ", ".join(unknowns),
        "Prior": _code([model.family.__name__]),
        "Reference prior": _reference(example),
        "Known": "; ".join(
            f"`{k}`: {(p.domain.description, 'a vector', 'a matrix')[p.ndim]}"
            for k, p in model.known.items()
        ),
        "Data": data or "vectors; entries: " * model.data.ndim + model.data.domain.description,
        "Extra data": "; ".join(extras),
        "Predictive": _code([type(predictive).__name__])
        + f"; takes {_code(f'{key}=' for key in model.future)}" * bool(model.future),
        "Prior's worth": f"${typeset.latex(rule.worth)}$ {rule.unit}",
    }
    steps = [step.split(" = ") for step in rule.steps]
    lines = [rf"{rule.observed} &\sim {typeset.latex(rule.likelihood)}"]
    lines += [f"{typeset.symbol(left)} &= {typeset.latex(right)}" for left, right in steps]
    yield f"## {name}\n"
    yield from (f"- **{key}:** {text}" for key, text in facts.items() if text)
    yield ""
    yield from ("$$", rf"\begin{{aligned}} {r' \\[3pt] '.join(lines)} \end{{aligned}}", "$$\n")
    formulas = " ".join([*rule.steps, rule.worth])
    used = re.findall(r"\w+", formulas)
    meanings = [f"${typeset.symbol(k)}$: {text}" for k, (_, text) in symbols.items() if k in used]
    yield "; ".join(meanings) + ".\n"


def catalogue() -> Iterator[str]:
    """A table of all conjugate models, then a section for each."""
    yield "<!-- Written by `python docs/_ext/generate.py`. -->\n"
    yield "# Catalogue of models\n"
    yield (
        "The subscript 0 marks a parameter of the prior and $n$ one of the posterior, after $n$ "
        "observations. Distributions take PyMC's parameters: a normal's second is its standard "
        "deviation, and a gamma's its rate. `fit.explain()` shows a rule with your numbers in it.\n"
    )
    yield "| Model | Prior | Unknown | Known |\n|---|---|---|---|"
    for name, (_, model, *_) in EXAMPLES.items():
        cells = model.family.__name__, _code(model.unknowns), _code(model.known)
        yield f"| [{name}](#{name.lower()}) | {' | '.join(cells)} |"
    yield ""
    for name, example in EXAMPLES.items():
        yield from _entry(name, example)


def api_page(title: str) -> Iterator[str]:
    """The autodoc directives of one page of the reference."""
    public = {name: getattr(bd, name) for name in bd.__all__}
    names = [
        name
        for name, thing in public.items()
        if not inspect.ismodule(thing) and thing.__module__.split(".")[1] in PAGES[title]
    ]
    first = ("ConjugateModel", "Fit", "distributions.Distribution", "distributions.Univariate")
    yield f"{title}\n{'=' * len(title)}\n"
    for name in sorted(names + MORE.get(title, []), key=lambda name: name not in first):
        thing = pkgutil.resolve_name(f"bayes_dens.{name}")
        if not inspect.isclass(thing):
            yield f".. autofunction:: bayes_dens.{name}\n"
            continue
        yield f".. autoclass:: bayes_dens.{name}"
        if issubclass(thing, xr.Dataset):
            yield "   :members: table, plot"
        elif name not in EXAMPLES and not issubclass(thing, tuple):
            bases = ", ".join(base for base in BASES.split(", ") if base != thing.__name__)
            yield f"   :members:\n   :inherited-members: {bases}"
            stated = HOOKS if thing is bd.ConjugateModel else ()
            hidden = ", ".join([PLUMBING, *sorted(stated)])
            yield f"   :exclude-members: {hidden}"
        yield ""


def generate(app: Any) -> None:
    """Replace ``generated/`` before Sphinx reads its sources."""
    docs = Path(app.srcdir)
    folder = docs / "generated"
    shutil.rmtree(folder, ignore_errors=True)
    ignored = shutil.ignore_patterns(".*")
    shutil.copytree(docs.parent / "notebooks", folder / "course", ignore=ignored)
    pages = {}
    for i, title in enumerate(PAGES):
        pages[f"api{i}_{title.split()[0].lower()}.rst"] = api_page(title)
    datasets = ["Data sets\n=========\n", ".. automodule:: bayes_dens.datasets\n   :members:"]
    pages[f"api{len(PAGES)}_datasets.rst"] = iter(datasets)
    for name, lines in pages.items():
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")


def setup(app: Any) -> dict[str, bool]:
    """Register the extension."""
    app.connect("builder-inited", generate)
    return {"parallel_read_safe": True}


if __name__ == "__main__":
    (Path(__file__).parents[1] / "catalogue.md").write_text(
        "\n".join(catalogue()), encoding="utf-8"
    )
