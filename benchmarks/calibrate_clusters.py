"""False alarms of A/A tests of nested accounts: ``python -m benchmarks.calibrate_clusters``.

An alarm is a ``p_best`` above 0.95 for either arm, so a calibrated test raises one in 10% of runs.
"""

import numpy as np

import bayes_dens as bd

RUNS = 200
#: Accounts an arm, their mean rate, and the sd of their rates over that mean.
SETTINGS = [(5, 0.1, 0.5), (10, 0.01, 1.0), (10, 0.1, 0.1), (30, 0.1, 0.5), (30, 0.5, 0.3)]


def false_alarms(accounts: int, rate: float, cv: float) -> np.ndarray:
    """Those of ``population.compare``, and those of a comparison that ignores the accounts."""
    rng = np.random.default_rng(accounts)
    concentration = (1 - rate) / (rate * cv**2) - 1
    keys = {"arm": np.repeat(["A", "B"], accounts), "account": np.arange(2 * accounts)}
    alarms = []
    for _ in range(RUNS):
        users = rng.integers(50, 500, 2 * accounts)
        rates = rng.beta(concentration * rate, concentration * (1 - rate), 2 * accounts)
        data = {"data": rng.binomial(users, rates), "trials": users}
        pooled = bd.Hierarchical(bd.BetaBinomial).fit(**data, by=keys, within="arm").population
        by_user = bd.BetaBinomial().fit(**data, by={"arm": keys["arm"]})
        alarms.append([each.compare("arm").p_best.max() > 0.95 for each in (pooled, by_user)])
    return np.mean(alarms, axis=0)


if __name__ == "__main__":
    for setting in SETTINGS:
        cells = [*map(str, setting), *(f"{share:.1%}" for share in false_alarms(*setting))]
        print(f"| {' | '.join(cells)} |", flush=True)
