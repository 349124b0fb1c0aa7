"""Run NUTS, and say in plain words when its draws cannot be trusted."""

import logging
import warnings
from typing import Any

import numpy as np

from bayesnb.sampling.containers import Group, read_group
from bayesnb.support.checks import warn

WORST_R_HAT = 1.01
FEWEST_EFFECTIVE_DRAWS = 400


class _ChainCutShort(Exception):
    """Gets out of `pymc.sample`, which answers Ctrl-C by going on to the next chain."""


def _sample_whole_chains(**settings: Any) -> Any:
    """Call `pymc.sample`, and raise any KeyboardInterrupt that it swallows."""
    import pymc as pm

    length, steps = settings["tune"] + settings["draws"], 0

    def count_step(trace: Any, draw: Any) -> None:
        nonlocal steps
        if steps != draw.chain * length + draw.draw_idx:
            raise _ChainCutShort
        steps += 1

    try:
        trace = pm.sample(callback=count_step, **settings)
    except _ChainCutShort:
        raise KeyboardInterrupt from None
    except ValueError as error:
        if "Not enough samples" in str(error):  # The only chain was stopped while it was tuning.
            raise KeyboardInterrupt from None
        raise
    if steps < settings["chains"] * length:
        raise KeyboardInterrupt
    return trace


def run_nuts(model: Any, progressbar: bool, **settings: Any) -> dict[str, Group]:
    import pymc  # noqa: F401 (it sets its logger's level when first imported)

    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(level if progressbar else logging.ERROR)
    try:
        # Chains run in turn: processes cost more to start than these small models take to sample.
        result = _sample_whole_chains(
            model=model,
            cores=1,
            nuts_sampler="pymc",
            progressbar=progressbar,
            compute_convergence_checks=False,
            **settings,
        )
    finally:
        logger.setLevel(level)
    _diagnose(result, [variable.name for variable in model.free_RVs])
    statistics = read_group(result, "sample_stats")
    numeric = {name: entry for name, entry in statistics.items() if entry[1].dtype.kind in "biuf"}
    return {"posterior": read_group(result, "posterior"), "sample_stats": numeric}


def _diagnose(result: Any, variables: list[str]) -> None:
    import arviz as az

    if divergences := int(result["sample_stats"]["diverging"].sum()):
        warn(
            f"NUTS had {divergences} divergences, so the draws may be biased. Raise target_accept "
            "toward 0.99, raise tune, or use a stronger prior (concentrations of 0.5 or more)."
        )
    if result["posterior"].sizes["chain"] > 1:
        name, r_hat = _worst(az.rhat, result, variables, np.max)
        if r_hat > WORST_R_HAT:
            warn(
                f"The chains disagree: R-hat is {r_hat:.3f} for {name}, above {WORST_R_HAT}. "
                "Raise tune and draws."
            )
    name, effective = _worst(az.ess, result, variables, np.min)
    if effective < FEWEST_EFFECTIVE_DRAWS:
        warn(
            f"There are only {effective:.0f} effective draws of {name}, and intervals need about "
            f"{FEWEST_EFFECTIVE_DRAWS}. Raise draws or chains."
        )


def _worst(measure: Any, result: Any, variables: list[str], pick: Any) -> tuple[str, float]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        measured = measure(result, var_names=variables)
    # A chain that never moved gives NaN, which is the worst there is.
    stuck = np.inf if pick is np.max else 0.0
    values = [pick(np.nan_to_num(measured[name].values, nan=stuck)) for name in variables]
    return variables[values.index(pick(values))], float(pick(values))
