"""The ``bayes-dens`` command: check closed forms against PyMC and fit a mixture, on real data."""

import argparse
import difflib
import sys
from collections.abc import Sequence
from contextlib import nullcontext

import bayes_dens as bd

from .datasets import old_faithful
from .datasets.examples import EXAMPLES

DEFAULT = ("BetaBernoulli", "NormalMean", "NormalPrecision")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. The exit status is 0 only if the checks agree and the fit converges."""
    parser = argparse.ArgumentParser(
        prog="bayes-dens",
        description="Check conjugate models' exact posteriors against PyMC, on real data. "
        "Unless models are named, also fit a Gaussian mixture with pm.sample.",
        epilog=f"Models: {', '.join(EXAMPLES)}.",
    )
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"default: {' '.join(DEFAULT)}")
    parser.add_argument("--all", action="store_true", help=f"check all {len(EXAMPLES)} models")
    parser.add_argument("--seed", type=int, default=1, help="the random seed (default: 1)")
    parser.add_argument("--version", action="version", version=bd.__version__)
    options = parser.parse_args(arguments)
    if options.seed < 0:
        parser.error(f"--seed must not be negative, but is {options.seed}")
    known = {name.lower(): name for name in EXAMPLES}
    for name in options.models:
        if name.lower() not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            hint = f"did you mean {known[close[0]]}?" if close else "see --help for the list"
            parser.error(f"there is no model {name!r}; {hint}")
    names = list(EXAMPLES) if options.all else [known[n.lower()] for n in options.models] or DEFAULT
    from .mixtures.precompile import on_second_core

    try:
        # The mixture's kernels compile while the checks run.
        with nullcontext() if options.models else on_second_core():
            places = enumerate(names, 1)
            agree = [_run(name, f"{i}/{len(names)}", options.seed) for i, name in places]
        fitted = bool(options.models) or _fit_mixture(options.seed)
    except KeyboardInterrupt:
        return 130
    failed = ", ".join(name for name, agrees in zip(names, agree, strict=True) if not agrees)
    print(f"{sum(agree)} of {len(names)} checks agree." + (f" Not: {failed}." if failed else ""))
    return 0 if fitted and not failed else 1


def _run(name: str, place: str, seed: int) -> bool:
    question, model, data, extras = EXAMPLES[name]
    print(f"[{place}] {name}", file=sys.stderr, flush=True)
    report = model.check(data, random_seed=seed, **extras)
    print(f"{question}\n{report}\n", flush=True)
    return report.verdict == "agree"


def _fit_mixture(seed: int) -> bool:
    print("GaussianMixture", file=sys.stderr, flush=True)
    fit = bd.GaussianMixture(2).fit(old_faithful(), random_seed=seed)
    print(f"What two kinds of eruption does Old Faithful have?\n{fit}\n", flush=True)
    return fit.converged
