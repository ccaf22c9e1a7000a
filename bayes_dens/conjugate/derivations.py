"""A model's update rule as a textbook states it, and how each rule is derived.

A derivation multiplies likelihood and prior, collects the terms and recognises the kernel, as in
Gelman et al., Bayesian Data Analysis (3rd ed., 2013), chapters 2, 3 and 14. Every formula is a
density up to a factor that is free of the unknowns. ``{u}`` stands for the unknown's name, and
``{i}`` for the subscript of a family's parameters.
"""

from typing import NamedTuple


class Derivation(NamedTuple):
    """The steps from the likelihood to a `Rule`, each a density up to a constant factor.

    They are expressions as in a rule, and may also use the unknowns, ``exp``, ``log``, ``det``,
    ``tr``, ``prod`` and comparisons. The prior's kernel and the posterior's come from their family.

    Attributes
    ----------
    one : str
        The density of one observation.
    likelihood : str
        Its product over the data, in terms of the statistics.
    collected : tuple of str
        Likelihood times prior with like terms together, and then with any square completed. By
        default, the posterior's kernel with the rule's steps in place of its parameters.
    """

    one: str
    likelihood: str
    collected: tuple[str, ...] = ()


class Rule(NamedTuple):
    """What `Fit.explain` shows. Formulas are Python expressions, so tests can evaluate them.

    In them, a prior parameter ``alpha`` is ``alpha_0`` and its posterior value ``alpha_n``. They
    may also use ``n``, the known values, the model's `Family.symbols`, earlier steps, and
    ``sqrt``, ``max``, ``sin``, ``cos``, ``atan2``, ``inv``, ``outer``, ``@`` and ``.T``.

    Attributes
    ----------
    likelihood : str
        The distribution of one observation, such as ``"Normal(mu, sigma)"``.
    steps : tuple of str
        Assignments, such as ``"alpha_n = alpha_0 + s"``.
    worth : str
        What the prior is worth, in ``unit``.
    observed : str
        The symbol of an observation.
    derivation : Derivation, optional
    """

    likelihood: str
    steps: tuple[str, ...]
    worth: str
    unit: str = "observations"
    observed: str = "x"
    derivation: Derivation | None = None


def _square(vector: str, matrix: str) -> str:
    return f"({vector}).T @ {matrix} @ ({vector})"


#: Each family's density, without its normaliser. ``D`` is the length of a vector.
KERNELS = {
    "Beta": "p**(alpha_{i} - 1) * (1 - p)**(beta_{i} - 1)",
    "Dirichlet": "prod(p**(a_{i} - 1))",
    "Gamma": "{u}**(alpha_{i} - 1) * exp(-beta_{i} * {u})",
    "InverseGamma": "{u}**(-alpha_{i} - 1) * exp(-beta_{i} / {u})",
    "Pareto": "upper**(-alpha_{i} - 1) * (upper >= m_{i})",
    "VonMises": "exp(kappa_{i} * cos(mu - mu_{i}))",
    "Normal": "exp(-(mu - mu_{i})**2 / (2 * sigma_{i}**2))",
    "NormalGamma": "tau**(alpha_{i} - 1 / 2) * exp(-tau * (beta_{i} + kappa_{i} * (mu - mu_{i})**2 / 2))",
    "NormalInverseGamma": "sigma2**(-alpha_{i} - 3 / 2) * exp(-(beta_{i} + kappa_{i} * (mu - mu_{i})**2 / 2) / sigma2)",
    "MvNormal": f"exp(-{_square('mu - mu_{i}', 'inv(cov_{i})')} / 2)",
    "Wishart": "det(tau)**((nu_{i} - D - 1) / 2) * exp(-tr(inv(V_{i}) @ tau) / 2)",
    "InverseWishart": "det(cov)**(-(nu_{i} + D + 1) / 2) * exp(-tr(psi_{i} @ inv(cov)) / 2)",
    "NormalInverseWishart": "det(cov)**(-(nu_{i} + D + 2) / 2) * exp(-tr((psi_{i} + kappa_{i} * outer(mu - mu_{i}, mu - mu_{i})) @ inv(cov)) / 2)",
    "MvNormalInverseGamma": f"sigma2**(-alpha_{{i}} - 1 - D / 2) * exp(-(beta_{{i}} + {_square('coef - mu_{i}', 'inv(cov_{i})')} / 2) / sigma2)",
}


def rate(one: str, events: str = "d", exposure: str = "t") -> Derivation:
    """So many events in so much exposure."""
    return Derivation(one, f"{{u}}**({events}) * exp(-{{u}} * {exposure})")


WEIBULL = Derivation(
    "theta**(censored - 1) * exp(-x**alpha / theta)", "theta**(-d) * exp(-t / theta)"
)
CATEGORIES = Derivation("prod(p**x)", "prod(p**c)")
BOUND = Derivation("(upper >= x) / upper", "upper**(-n) * (upper >= x_max)")
ANGLES = Derivation(
    "exp(kappa * (cos(x) * cos(mu) + sin(x) * sin(mu)))",
    "exp(kappa * (C * cos(mu) + S * sin(mu)))",
    (
        "exp((kappa_0 * cos(mu_0) + kappa * C) * cos(mu) + (kappa_0 * sin(mu_0) + kappa * S) * sin(mu))",
        "exp(a * cos(mu) + b * sin(mu))",
    ),
)
MEAN = Derivation(
    "exp(-(x - mu)**2 / (2 * sigma**2))",
    "exp(-n * (xbar - mu)**2 / (2 * sigma**2))",
    (
        "exp(-(1 / sigma_0**2 + n / sigma**2) * mu**2 / 2 + (mu_0 / sigma_0**2 + n * xbar / sigma**2) * mu)",
        "exp(-(mu**2 - 2 * mu_n * mu) / (2 * sigma_n**2))",
    ),
)
PRECISION = rate("tau**(1 / 2) * exp(-tau * (x - mu)**2 / 2)", "n / 2", "S / 2")
VARIANCE = Derivation(
    "sigma2**(-1 / 2) * exp(-(x - mu)**2 / (2 * sigma2))",
    "sigma2**(-n / 2) * exp(-S / (2 * sigma2))",
)
# Two squares in mu, and the same as one square and a remainder.
_SQUARES = (
    "2 * beta_0 + S + n * (xbar - mu)**2 + kappa_0 * (mu - mu_0)**2",
    "2 * beta_0 + S + kappa_0 * n * (xbar - mu_0)**2 / kappa_n + kappa_n * (mu - mu_n)**2",
)
MEAN_AND_PRECISION = Derivation(
    PRECISION.one,
    "tau**(n / 2) * exp(-tau * (S + n * (xbar - mu)**2) / 2)",
    tuple(f"tau**(alpha_0 + n / 2 - 1 / 2) * exp(-tau / 2 * ({each}))" for each in _SQUARES),
)
MEAN_AND_VARIANCE = Derivation(
    VARIANCE.one,
    "sigma2**(-n / 2) * exp(-(S + n * (xbar - mu)**2) / (2 * sigma2))",
    tuple(
        f"sigma2**(-(alpha_0 + n / 2) - 3 / 2) * exp(-({each}) / (2 * sigma2))" for each in _SQUARES
    ),
)
LOG_NORMAL = MEAN_AND_VARIANCE._replace(one=VARIANCE.one.replace("(x -", "(log(x) -"))
VECTOR_MEAN = Derivation(
    f"exp(-{_square('x - mu', 'inv(cov)')} / 2)",
    f"exp(-n * {_square('xbar - mu', 'inv(cov)')} / 2)",
    (
        "exp(-mu.T @ (inv(cov_0) + n * inv(cov)) @ mu / 2 + mu.T @ (inv(cov_0) @ mu_0 + n * inv(cov) @ xbar))",
        "exp(-mu.T @ inv(cov_n) @ mu / 2 + mu.T @ inv(cov_n) @ mu_n)",
    ),
)
PRECISION_MATRIX = Derivation(
    f"det(tau)**(1 / 2) * exp(-{_square('x - mu', 'tau')} / 2)",
    "det(tau)**(n / 2) * exp(-tr(S @ tau) / 2)",
    ("det(tau)**((nu_0 + n - D - 1) / 2) * exp(-tr((inv(V_0) + S) @ tau) / 2)",),
)
COVARIANCE = Derivation(
    f"det(cov)**(-1 / 2) * {VECTOR_MEAN.one}", "det(cov)**(-n / 2) * exp(-tr(S @ inv(cov)) / 2)"
)
_OUTER_PRODUCTS = (
    "psi_0 + S + n * outer(xbar - mu, xbar - mu) + kappa_0 * outer(mu - mu_0, mu - mu_0)",
    "psi_0 + S + kappa_0 * n / kappa_n * outer(xbar - mu_0, xbar - mu_0) + kappa_n * outer(mu - mu_n, mu - mu_n)",
)
MEAN_AND_COVARIANCE = Derivation(
    COVARIANCE.one,
    "det(cov)**(-n / 2) * exp(-tr((S + n * outer(xbar - mu, xbar - mu)) @ inv(cov)) / 2)",
    tuple(
        f"det(cov)**(-(nu_0 + n + D + 2) / 2) * exp(-tr(({each}) @ inv(cov)) / 2)"
        for each in _OUTER_PRODUCTS
    ),
)
# The squared residuals at any coefficients, from those at mu_n.
_RESIDUALS = f"R + {_square('coef - mu_n', 'XtX')} - 2 * (coef - mu_n).T @ (Xty - XtX @ mu_n)"
_REGRESSION_SQUARES = (
    f"2 * beta_0 + {_RESIDUALS} + {_square('coef - mu_0', 'inv(cov_0)')}",
    f"2 * beta_0 + R + {_square('mu_n - mu_0', 'inv(cov_0)')} + {_square('coef - mu_n', '(inv(cov_0) + XtX)')}",
)
REGRESSION = Derivation(
    "sigma2**(-1 / 2) * exp(-(y - X @ coef)**2 / (2 * sigma2))",
    f"sigma2**(-n / 2) * exp(-({_RESIDUALS}) / (2 * sigma2))",
    tuple(
        f"sigma2**(-(alpha_0 + n / 2) - 1 - D / 2) * exp(-({each}) / (2 * sigma2))"
        for each in _REGRESSION_SQUARES
    ),
)
