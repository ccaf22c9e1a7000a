"""Sliders for a model's prior and the amount of data."""

import io
import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..conjugate.model import ConjugateModel
from ..distributions.base import Distribution
from .learning import prefixes


def explore(model: ConjugateModel, data: Any, **extras: Any) -> Any:
    """A notebook widget that redraws the fit as sliders change the prior and the rows used.

    It needs the ``widgets`` extra. Each scalar parameter of the prior gets a slider; a vector or
    matrix that must be positive gets one that multiplies it. ``extras`` are those of ``fit``.
    """
    try:
        import ipywidgets as widgets
    except ImportError:
        raise ImportError("explore needs ipywidgets: install the extra 'widgets'.") from None
    if not isinstance(model, ConjugateModel):
        raise TypeError(f"model must be a conjugate model such as BetaBernoulli(), not {model!r}.")
    total, first = prefixes(model, data, extras)
    whole = first(total)
    prior = whole.prior if isinstance(whole.prior, Distribution) else None
    start = prior.shown() if prior is not None else {}
    look = {
        "continuous_update": False,
        "style": {"description_width": "7em"},
        "layout": {"width": "32em"},
    }
    sliders = {}
    for key, value in start.items():
        if key == "mu" and not np.ndim(value):
            marginal = whole.marginal()
            reach = 2 * abs(marginal.median() - value) + 10 * np.ptp(marginal.eti())
            ends = {"min": value - reach, "max": value + reach, "step": reach / 200}
            sliders[key] = widgets.FloatSlider(
                value, **ends, description=key, readout_format=".6~g", **look
            )
        elif key != "mu":
            centre = 1.0 if np.ndim(value) else float(value) or 0.01
            ends = {"min": math.log10(centre) - 2, "max": math.log10(centre) + 2, "step": 0.02}
            title = f"{key} times" if np.ndim(value) else key
            sliders[key] = widgets.FloatLogSlider(value=centre, **ends, description=title, **look)
    rows = widgets.IntSlider(total, 0, total, description="observations", **look)
    picture, note = widgets.Image(format="png", layout={"width": "640px"}), widgets.Label()

    def redraw(_: Any = None) -> None:
        moved = {
            k: s.value * start[k] if np.ndim(start[k]) else s.value for k, s in sliders.items()
        }
        names = {"names": prior.names} if prior is not None and prior.names else {}
        figure = Figure(figsize=(6.4, 3.6), layout="constrained")
        try:
            changed = (
                model.with_prior(type(prior)(**start | moved, **names))
                if prior is not None
                else model
            )
            fit = first(rows.value, changed)
            ax = figure.add_subplot()
            ax.spines[["top", "right"]].set_visible(False)
            fit.plot(ax)
        except ValueError as error:  # an improper posterior, or a prior out of range
            note.value = str(error)
            return
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=150)
        picture.value, note.value = (
            image.getvalue(),
            f"posterior: {fit.posterior}".replace("$", "＄"),
        )

    for slider in (*sliders.values(), rows):
        slider.observe(redraw, "value")
    redraw()
    return widgets.VBox([*sliders.values(), rows, note, picture])
