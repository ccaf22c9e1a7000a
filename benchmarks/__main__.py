"""Print the table of speed ratios: ``python -m benchmarks [AREA ...]``."""

import importlib
import logging
import sys

AREAS = [
    "conjugate",
    "checking",
    "sample",
    "own_mixtures",
    "formulas",
    "latent",
    "gaussian",
    "analysts",
    "mixtures",
    "decisions",
    "hierarchical",
    "densities",
    "scale",
]

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print("| Job | Peer | bayes_dens | Peer's time | Ratio | Target |\n|---|---|--:|--:|--:|---|")
    for area in sys.argv[1:] or AREAS:
        for row in importlib.import_module(f"benchmarks.{area}").run():
            print(row, flush=True)
