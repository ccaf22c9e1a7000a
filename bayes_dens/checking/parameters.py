"""A claim's parameters against the closed form's: which are wrong, and by what mistake."""

import numpy as np

from .._numerics.special import quiet
from ..display import array
from ..distributions.base import Distribution
from ..distributions.convert import convert
from .claims import CheckSetup
from .methods.closed_form import quick_closed_form


@quiet  # parameters may be infinite, as the bounds of a truncation are
def differences(claimed: object, true: object) -> list[str]:
    """The parameters in which two distributions of the same family and shape differ."""
    claimed = convert(claimed)
    if claimed is None or not isinstance(true, Distribution) or type(claimed) is not type(true):
        return []
    stated = claimed.shown()
    found = []
    for key, value in true.shown().items():
        if np.size(stated[key]) not in (1, np.size(value)):
            return []
        # A location is compared on the scale of the spread, a matrix on that of its diagonal.
        scale = (true.width() or 0.0) if key == "mu" else np.abs(value)
        if np.ndim(value) - len(true.batch_shape) == 2:
            scale = np.sqrt(np.einsum("...ii,...jj->...ij", value, value))
        if np.any(np.abs(stated[key] - value) > 1e-10 * scale + 1e-14 * np.abs(value)):
            digits = 6 if array(value) != array(stated[key]) else 12
            right, wrong = (array(v, digits=digits) for v in (value, stated[key]))
            found.append(f"{key} should be {right}, not {wrong}")
    return found


@quiet  # a parameter of zero has no reciprocal
def likely_mistake(claimed: Distribution, true: Distribution) -> str:
    """In brackets, any usual mistake that turns a true parameter into the claimed one."""
    if type(claimed) is not type(true) or not differences(claimed, true):
        return ""
    stated = claimed.shown()
    for key, value in true.shown().items():
        if np.ndim(value) - len(true.batch_shape) == 2:
            mistakes = {"is the inverse matrix": np.linalg.inv(value)}
        elif key == "sigma":
            mistakes = {"is the variance": value**2, "is the precision": value**-2.0}
            mistakes["is the reciprocal"] = 1 / value
        else:
            mistakes = {"is the reciprocal: a rate and a scale are mixed up": 1 / value}
            mistakes["is twice the right value"] = 2 * value
            mistakes["is half the right value"] = value / 2
        for mistake, wrong in mistakes.items():
            if np.allclose(stated[key], wrong, 1e-8, 0) and not np.allclose(wrong, value, 1e-8, 0):
                return f" (the claim's {key} {mistake})"
    return ""


def diagnose(setup: CheckSetup) -> str:
    """A sentence or two for the report; empty if the posterior is in no known family."""
    if (found := quick_closed_form(setup.target, setup.layouts)) is None:
        return ""
    truth = found.identified()
    claim = setup.claim
    off = differences(claim.factors[0].source, truth.posterior) if len(claim.factors) == 1 else []
    if not off:
        for name, marginal in claim.marginals.items():
            off += [f"for {name}, {text}" for text in differences(marginal, truth.marginals[name])]
    return f"the posterior is {truth.posterior}" + (f": {'; '.join(off)}" if off else "")
