"""Are these the model's full conditionals?"""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pymc as pm
from pytensor.graph import ancestors

from ..._data.arguments import Seed, generator
from ..._types import Array
from ...display import listing
from ...errors import NotConjugateError
from ...ppl.evaluation import Bounded
from ...ppl.generative import generative
from ...ppl.points import Points, count_of, join, pick
from ...ppl.target import Target, model_target
from ...results.export import Layout
from ...structure.conditionals import Conditionals
from ..claims import CheckSetup, Claim, Subject, free_variables, function_density, read_claim
from ..methods import distance
from ..methods.closed_form import ClosedForm
from ..methods.density import describe, judge_identity, mass_outside, model_density
from ..parameters import differences, likely_mistake
from ..report import CheckReport
from ..user_functions import FunctionError, call_on_copies, reading
from ..verdict import Discrepancy, Finding
from .collapsed import Collapsed, depends, integrated_out, linked
from .probes import choose_probes, choose_settings


@dataclass(frozen=True, eq=False)
class _Claimed:
    """A user's conditional of the variables in ``layouts``, as a function of ``arguments``."""

    target: Target
    layouts: dict[str, Layout]
    function: Callable[..., object]
    arguments: list[str]
    changed: set[str] = field(default_factory=set)

    def at(self, setting: Points) -> Claim:
        """The claim, given the one point ``setting``."""
        if set(self.layouts) <= set(self.arguments):  # it returns their log density
            own = function_density(lambda **at: self._call(setting, at), list(self.layouts))
            return Claim("a log-density function", {}, own)
        value = self._call(setting, {})
        with reading(value):
            claim = read_claim({tuple(self.layouts): value}, self.layouts)
        return replace(claim, draw=functools.partial(self._draw, claim, value))

    def _draw(self, claim: Claim, value: object, rng: np.random.Generator, count: int) -> Points:
        """The claim's draws, with the types of the model's variables."""
        with reading(value):
            points = claim.factors[0].draw(rng, count)
            for name, values in points.items():
                discrete = self.target.variables[name].discrete
                if discrete and np.any(values != np.round(values)):
                    raise TypeError(f"{name!r} is discrete")
                points[name] = values.astype(np.int64 if discrete else float)
        return points

    def _call(self, setting: Points, own: Points) -> object:
        point = setting | {name: np.asarray(value)[None] for name, value in own.items()}
        arguments = {name: self._value(name, point) for name in self.arguments}
        return call_on_copies(self.function, arguments, self.changed, 0)

    def _value(self, name: str, point: Points) -> Array:
        model = generative(self.target)
        if name in point:
            return point[name][0]
        if name in model.deterministics:
            return model.derived(name, point)[0]
        return (model.constants | model.observed)[name][()]

    def omitted(self) -> list[str]:
        """The other variables that it does not take, even through a deterministic."""
        model = self.target.graphs.model
        taken = [model[name] for name in self.arguments]
        seen = set(ancestors(taken, blockers=model.basic_RVs))
        return [rv.name for rv in model.free_RVs if rv not in seen and rv.name not in self.layouts]

    def where(self, setting: Points) -> str:
        others = {k: v for k, v in setting.items() if k not in self.layouts}
        used = {k: v for k, v in others.items() if k in self.arguments}
        return f"given {describe(used or others, 0)}, " if others else ""


def check_conditionals(
    model: pm.Model, conditionals: Mapping[Subject, object], *, random_seed: Seed = None
) -> CheckReport:
    """Are these the full conditionals of ``model``, as a Gibbs sampler needs them?

    Each is held to the density identity at 16 values of the other variables. Nothing is sampled.
    One that leaves out variables may also be the conditional with those integrated out; where
    that integral has no closed form, it is inconclusive.

    Parameters
    ----------
    model : pm.Model
    conditionals : dict
        For a variable's name, or a tuple of names for a block, a function that returns its
        distribution. It takes, by name, any of the other variables, deterministics and data.
        One that also takes the variable itself returns its log density, up to a constant.
    random_seed : int or Generator, optional

    Returns
    -------
    CheckReport
        ``parts`` has the verdict on each conditional, and ``diagnosis`` names the wrong ones.

    Examples
    --------
    >>> import bayes_dens as bd, pymc as pm
    >>> with pm.Model() as model:
    ...     tau = pm.Gamma("tau", 2, 3)
    ...     y = pm.Normal("y", pm.Normal("mu", 0, 1), tau=tau, observed=[1.0, 3.0])
    >>> claims = {"tau": lambda mu, y: bd.Gamma(3, 3 + ((y - mu) ** 2).sum() / 2)}
    >>> check_conditionals(model, claims).verdict
    'agree'
    """
    rng = generator(random_seed)
    target = model_target(model)
    if not isinstance(conditionals, Mapping) or not conditionals:
        raise TypeError(
            "conditionals must be a dict of functions by variable name, for some of "
            f"{listing(target.variables)}; not {conditionals!r}."
        )
    claims = [_read_conditional(target, key, value) for key, value in conditionals.items()]
    settings = choose_settings(target, [claimed.at for claimed in claims], rng)
    parts = {}
    fixes = []
    for claimed in claims:
        name = ", ".join(claimed.layouts)
        try:
            finding, fix = _judge_full_or_collapsed(claimed, settings, rng)
        except FunctionError as error:
            finding, fix = Finding("disagree", str(error)), ""
        if claimed.changed:
            note = f"; it changes its argument {listing(sorted(claimed.changed))} in place"
            finding = replace(finding, reason=finding.reason + note)
        if finding.verdict == "disagree":
            fixes.append(f"the conditional of {name} is wrong: {fix or finding.reason}")
        parts[name] = finding
    title = f"the conditionals of {'; '.join(parts)}"
    if missing := [k for k in target.variables if not any(k in each.layouts for each in claims)]:
        title += f" (none is given for {', '.join(missing)})"
    wrong = [part for part in parts.values() if part.verdict == "disagree"]
    worst = distance.worst_of(part.discrepancy for part in wrong or parts.values())
    fix = ". ".join(fixes)
    return CheckReport("Conditionals", title, diagnosis=fix, parts=parts, discrepancy=worst)


def _read_conditional(target: Target, key: Subject, value: object) -> _Claimed:
    """One entry of the user's dict, matched to the model."""
    layouts = target.layouts()
    names = free_variables(key, layouts)
    function = value if callable(value) and not hasattr(value, "rvs") else lambda: value
    takes = inspect.signature(function).parameters.values()
    named = [p for p in takes if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    model = target.graphs.model
    known = [name for name, v in model.named_vars.items() if v not in model.potentials]
    if unknown := [p.name for p in named if p.name not in known and p.default is p.empty]:
        raise TypeError(
            f"The conditional of {key!r} takes {listing(unknown)}, but the model has only "
            f"{listing(known, 20)}."
        )
    arguments = [p.name for p in named if p.name in known]
    if any(p.kind is p.VAR_KEYWORD for p in takes):
        arguments += [name for name in layouts if name not in (*names, *arguments)]
    return _Claimed(target, {name: layouts[name] for name in names}, function, arguments)


def _judge_full_or_collapsed(
    claimed: _Claimed, settings: Points, rng: np.random.Generator
) -> tuple[Finding, str]:
    """As the full conditional and, failing that, with the variables it omits integrated out."""
    target, names = claimed.target, list(claimed.layouts)
    full, fix = _judge(claimed, settings, rng)
    if full.verdict != "disagree" or not (gone := claimed.omitted()):
        return full, fix
    if mass_outside(target, claimed.at(pick(settings, [0]))):  # no integral mends that
        return full, fix
    try:
        if not (gone := linked(target, names, gone)):
            return full, fix
        collapsed = replace(claimed, target=integrated_out(target, gone))
    except Exception as error:  # a graph can hold anything
        found = Finding("inconclusive", f"no closed form of that integral was found ({error})")
    else:
        found, _ = _judge(collapsed, settings, rng)
    without = f"with {', '.join(gone)} integrated out"
    as_full = f"as a full conditional, {fix or full.reason}"
    if found.verdict == "agree":
        order = "a sampler must draw what is integrated out afresh before it conditions on that"
        return replace(found, reason=f"{without}, {found.reason}; {order}"), ""
    if not depends(target, names, gone, settings):  # then the two conditionals are the same
        return full, fix
    if found.verdict == "inconclusive":
        reason = f"it may be right {without}, but {found.reason}; {as_full}"
        return Finding("inconclusive", reason), ""
    reason = f"{without}, {found.reason}"
    return replace(found, reason=reason), f"{reason}; {as_full}"


def _judge(claimed: _Claimed, settings: Points, rng: np.random.Generator) -> tuple[Finding, str]:
    """The verdict on one conditional, and its fix if that is known; or `FunctionError`."""
    target, layouts, count = claimed.target, claimed.layouts, count_of(settings)
    trials, probes = [], []
    for index in range(count):
        setting = pick(settings, [index])
        try:
            setup = CheckSetup(target, layouts, rng, claimed.at(setting), conditional=True)
            points, in_bulk = choose_probes(setup, setting, settings)
        except FunctionError as error:
            # A right formula may overflow at the less probable settings.
            if index < count // 4 or not isinstance(error.__cause__, ArithmeticError | ValueError):
                raise FunctionError(claimed.where(setting) + str(error)) from error
        else:
            trials.append((setup, setting, in_bulk))
            probes.append(points)
    ends = np.cumsum([count_of(points) for points in probes])
    models = np.split(np.array(model_density(target, join(*probes))), ends[:-1], axis=1)
    gone = target.gone if isinstance(target, Collapsed) else []
    agreed = []
    for (setup, setting, in_bulk), points, model in zip(trials, probes, models, strict=True):
        kept = {name: values for name, values in points.items() if name not in gone}
        try:
            result = judge_identity(setup, kept, in_bulk, Bounded(*model))
        except FunctionError as error:
            raise FunctionError(claimed.where(setting) + str(error)) from error
        outside = mass_outside(target, setup.claim) if in_bulk.sum() >= 3 else None
        if outside or result.verdict == "disagree":
            found, fix = _diagnose(setup, setting, claimed.where(setting))
            return Finding("disagree", outside or result.reason, discrepancy=found), fix
        if result.verdict == "agree" and result.precision < 1e-3:
            agreed.append(result.precision)
    if len(agreed) < count // 4:
        return Finding("inconclusive", "floats cannot resolve the model's density here"), ""
    reason = f"the difference is constant to {np.median(agreed):.0e}"
    reason += f" at each of {len(agreed)} values of the other variables"
    found = distance.confirmed(trials[0][0].claim.marginals, layouts)
    return Finding("agree", reason, discrepancy=found), ""


def _diagnose(setup: CheckSetup, setting: Points, where: str) -> tuple[Discrepancy, str]:
    """How far the claim is from the true conditional at this setting, and how to mend it."""
    [name, *others] = layouts = setup.layouts
    if not setup.claim.factors:
        return Discrepancy(), ""
    if others or isinstance(setup.target, Collapsed):
        return distance.of_conditional(setup, setting), ""
    found = Conditionals(setup.target)
    try:
        true = found[name].at({key: values[0] for key, values in setting.items()})
    except (KeyError, NotConjugateError):
        return distance.of_conditional(setup, setting), ""
    source = setup.claim.factors[0].source
    off = differences(source, true) or [f"it is {true!r}, not {source!r}"]
    fix = f"it should be {found.formulas[name]}; {where}{'; '.join(off)}"
    fix += likely_mistake(source, true)
    truth = ClosedForm(read_claim({name: true}, layouts), layouts)
    return distance.from_truth(setup, truth, whole=True), fix
