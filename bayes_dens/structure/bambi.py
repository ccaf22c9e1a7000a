"""Sample a Bambi model's PyMC model, and give the draws the form that Bambi's ``fit`` gives them.

Bambi centres the predictors inside its PyMC model, so the intercept there is not the formula's.
No public function of Bambi undoes that, and ``fit`` takes no other sampler. Hence the one private
name here, ``_clean_results``, the last step of ``fit``. A test compares the two results.
"""

import logging
import sys
from collections.abc import Callable, Mapping
from typing import Any

import xarray as xr

from ..display import listing


def is_bambi(model: object) -> bool:
    """Whether this is a ``bambi.Model``. None can exist unless Bambi has been imported."""
    bambi = sys.modules.get("bambi")
    return bambi is not None and isinstance(model, bambi.Model)


def sample_bambi(
    model: Any, sample: Callable[..., xr.DataTree], options: Mapping[str, Any]
) -> xr.DataTree:
    """What ``model.fit()`` returns, with the draws of ``sample(pymc_model, **options)``.

    The options may also hold ``omit_offsets`` and ``include_response_params``, as in ``fit``.
    ``var_names`` overrules both.
    """
    options = dict(options)
    omit_offsets = options.pop("omit_offsets", True)
    include_response_params = options.pop("include_response_params", False)
    var_names = options.pop("var_names", None)
    if not model.built:
        model.build()
    backend = model.backend
    names = [variable.name for variable in backend.model.unobserved_RVs]
    by_row = {part.alias or name for name, part in model.conditional_parameters.items()}
    if var_names is not None:
        if missing := [name for name in var_names if name not in names]:
            raise ValueError(f"var_names has {listing(missing)}, which the model does not.")
        omit_offsets = False
        include_response_params = not by_row.isdisjoint(var_names)
    if not options.get("quiet"):
        _say_which_level_is_modelled(model)

    # Whatever is asked for, the intercept needs the slopes, and the likelihood the offsets.
    tree = sample(backend.model, var_names=[k for k in names if k not in by_row], **options)
    tree = backend._clean_results(tree, omit_offsets, include_response_params)  # noqa: SLF001
    backend.fit = True
    if var_names is not None:
        posterior = tree["posterior"].to_dataset()
        tree["posterior"] = posterior[[k for k in posterior if k in var_names]]
    return tree


def _say_which_level_is_modelled(model: Any) -> None:
    from bambi.families.univariate import Bernoulli

    if isinstance(model.family, Bernoulli):
        response = model.response_term
        message = "Modeling the probability that %s==%s"
        logging.getLogger("bambi").info(message, response.name, response.success)
