"""Call `pymc.sample`, and say in plain words when draws cannot be trusted."""

import inspect
import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import count, product
from typing import Any

import numpy as np
from scipy.special import fdtri

from bayesnb.sampling.containers import Group, read_group, to_container
from bayesnb.support.checks import (
    check_choice,
    check_fraction,
    check_whole,
    listed,
    shown,
    unknown,
    warn,
)
from bayesnb.support.deferred import pm

# The limits that Vehtari and others (2021) recommend, the second for four chains.
WORST_R_HAT = 1.01
FEWEST_EFFECTIVE_DRAWS = 400
# ArviZ gives neither measure for a shorter chain.
FEWEST_DRAWS_A_CHAIN = 4
# The chance of a warning about draws that are in fact independent: chosen to be negligible.
FALSE_ALARM_RATE = 1e-4
# With these, `pymc.sample` would not return the draws of every variable of our model.
RESERVED = "model", "return_inferencedata", "step", "trace", "var_names", "vars"
NUTS_SAMPLERS = "pymc", "nutpie", "numpyro", "blackjax"
COMPILING = "Sampling with PyMC. The first run compiles the model, which can take a minute or two."


def sampler_arguments(sampler: Any, **ours: Any) -> dict[str, Any]:
    """Check and gather the arguments of `pymc.sample`. Those in the user's `sampler` win."""
    if not isinstance(sampler, Mapping | None):
        raise TypeError(
            'sampler must be a dict of arguments for pymc.sample, such as {"cores": 4}; got '
            f"{shown(sampler)}."
        )
    if sampler:
        _check_names(sampler)
    # Chains run in turn, since more processes need a guard in scripts on Windows and macOS.
    arguments = {"cores": 1, "nuts_sampler": "pymc", "compute_convergence_checks": False} | ours
    # PyMC writes into the dicts that it is given.
    arguments |= {k: dict(v) if isinstance(v, dict) else v for k, v in (sampler or {}).items()}
    for name, least in {"draws": 1, "tune": 0, "chains": 1, "cores": 1}.items():
        arguments[name] = check_whole(name, arguments[name], least)
    arguments["target_accept"] = check_fraction("target_accept", arguments["target_accept"])
    check_choice("nuts_sampler", arguments["nuts_sampler"], NUTS_SAMPLERS)
    if any("target_accept" in value for value in arguments.values() if isinstance(value, dict)):
        del arguments["target_accept"]
    return arguments


def _check_names(sampler: Mapping[Any, Any]) -> None:
    from pymc.sampling.mcmc import sample
    from pymc.step_methods.hmc.base_hmc import BaseHMC
    from pymc.step_methods.hmc.nuts import NUTS

    if reserved := [name for name in sampler if name in RESERVED]:
        raise ValueError(
            f"sampler cannot set {listed(reserved)}. For that, sample to_pymc() yourself."
        )
    # `pymc.sample` hands what it does not know to NUTS, and fails only once it has compiled.
    known = [name for f in (sample, NUTS, BaseHMC) for name in inspect.signature(f).parameters]
    for name in sampler:
        if name not in (*known, "nuts"):
            raise unknown("argument of pymc.sample called", name, known)


def sample(model: Any, arguments: dict[str, Any], rng: np.random.Generator) -> dict[str, Group]:
    """Sample a PyMC model, and warn if the draws cannot be trusted."""
    groups = unchecked_sample(model, arguments, rng)
    check_draws(groups, model.coords)
    return groups


def unchecked_sample(
    model: Any, arguments: dict[str, Any], rng: np.random.Generator
) -> dict[str, Group]:
    """Return the draws of the labelled variables, and the sampler's statistics."""
    if not model.free_RVs:
        raise ValueError("This model has nothing to sample, since every parameter is fixed.")
    if sys.stderr and sys.stderr.isatty():
        print(COMPILING, file=sys.stderr)
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(level if arguments["progressbar"] else logging.ERROR)
    try:
        result = _sample_whole_chains(model, {"random_seed": int(rng.integers(2**31))} | arguments)
    finally:
        logger.setLevel(level)
    drawn, statistics = (read_group(result, name) for name in ("posterior", "sample_stats"))
    return {
        # A variable with an unlabelled axis is only a piece of a labelled one.
        "posterior": {k: v for k, v in drawn.items() if set(v[0][2:]) <= set(model.coords)},
        "sample_stats": {k: v for k, v in statistics.items() if v[1].dtype.kind in "biuf"},
    }


class _ChainCutShort(Exception):
    """Gets out of `pymc.sample`, which answers Ctrl-C by going on to the next chain."""


def _sample_whole_chains(model: Any, arguments: dict[str, Any]) -> Any:
    """Call `pymc.sample`, and raise any KeyboardInterrupt that it swallows."""
    if arguments["nuts_sampler"] == "pymc" and arguments["cores"] == 1:
        length = arguments["tune"] + arguments["draws"]
        arguments = arguments | {"callback": _watcher(length, arguments.get("callback"))}
    try:
        result = pm.sample(model=model, **arguments)
    except _ChainCutShort:
        raise KeyboardInterrupt from None
    except ValueError as error:
        if "Not enough samples" in str(error):  # Every chain was stopped while it was tuning.
            raise KeyboardInterrupt from None
        raise
    # PyMC drops the draws that some chain lacks, and nutpie fills them with NaN.
    drawn = result["posterior"][model.free_RVs[0].name]
    if drawn.shape[:2] != (arguments["chains"], arguments["draws"]) or drawn.isnull().any():
        raise KeyboardInterrupt
    return result


def _watcher(length: int, theirs: Callable[..., Any] | None) -> Callable[..., None]:
    """Make a callback that stops if a chain begins before the last has taken `length` steps."""
    steps = count()

    def callback(trace: Any, draw: Any) -> None:
        if next(steps) != draw.chain * length + draw.draw_idx:
            raise _ChainCutShort
        if theirs:
            theirs(trace=trace, draw=draw)

    return callback


def check_draws(groups: Mapping[str, Group], coords: Mapping[str, Sequence[Any]]) -> None:
    """Warn of divergences, of chains that disagree and of too few effective draws.

    Draws with no `sample_stats` may be independent ones, so only their R-hat is judged.
    """
    import arviz as az

    statistics = groups.get("sample_stats", {})
    if "diverging" in statistics and (divergences := int(statistics["diverging"][1].sum())):
        warn(
            f"NUTS had {divergences} divergences, so the draws may be biased. Raise target_accept "
            "toward 0.99, raise tune, or use a stronger prior (concentrations of 0.5 or more)."
        )
    # A variable in standard units repeats one in the user's.
    posterior = {k: v for k, v in groups["posterior"].items() if "_standard_" not in k}
    chains, draws = next(iter(posterior.values()))[1].shape[:2]
    numbers = np.concatenate([x.reshape(chains, draws, -1) for _, x in posterior.values()], 2)
    # A number that never changes is held fixed, unless the sampler moved none at all.
    judged = np.flatnonzero(np.ptp(numbers, axis=(0, 1)) > 1e-12 * np.abs(numbers[0, 0]))
    if not len(judged) or draws < FEWEST_DRAWS_A_CHAIN:
        if statistics:
            warn("The chains never moved, or have too few effective draws to check. Raise draws.")
        return
    names = np.array(_names(posterior, coords), object)[judged]
    idata = to_container({"posterior": {"x": (("chain", "draw", "x_"), numbers[..., judged])}}, {})
    if chains > 1:
        with np.errstate(divide="ignore", invalid="ignore"):  # A chain may be stuck.
            found = az.rhat(idata)["x"].fillna(np.inf).values
        chance = 0.0 if statistics else _r_hat_by_chance(chains, draws, len(judged))
        if found.max() > max(WORST_R_HAT, chance):
            warn(
                f"The chains disagree: R-hat is {found.max():.3f} for {names[found.argmax()]}, "
                f"above {WORST_R_HAT}. Raise tune and draws."
            )
    if statistics and (found := az.ess(idata)["x"].values).min() < FEWEST_EFFECTIVE_DRAWS:
        warn(
            f"There are only {found.min():.0f} effective draws of {names[found.argmin()]}, and "
            f"intervals need about {FEWEST_EFFECTIVE_DRAWS}. Raise draws or chains."
        )


def _names(posterior: Group, coords: Mapping[str, Sequence[Any]]) -> list[str]:
    """Name each number of each variable, as in gaussian_mean[age, ill]."""
    return [
        f"{name}[{', '.join(map(str, labels))}]" if labels else name
        for name, (dims, _) in posterior.items()
        for labels in product(*(coords[dim] for dim in dims[2:]))
    ]


def _r_hat_by_chance(chains: int, draws: int, numbers: int) -> float:
    """Give an R-hat that independent draws hardly reach. Its square is linear in an F ratio."""
    halves, length = 2 * chains, draws // 2
    ratio = fdtri(halves - 1, halves * (length - 1), 1 - FALSE_ALARM_RATE / numbers)
    return float(np.sqrt(1 + (ratio - 1) / length))
