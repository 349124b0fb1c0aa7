"""Run NUTS, in PyMC or in NumPy, and name its draws."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from bayesnb.priors.densities import Sampled
from bayesnb.sampling.containers import Group, read_group
from bayesnb.sampling.lockstep import sample_chains
from bayesnb.support.numerics import Array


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
    statistics = read_group(result, "sample_stats")
    numeric = {name: entry for name, entry in statistics.items() if entry[1].dtype.kind in "biuf"}
    return {"posterior": read_group(result, "posterior"), "sample_stats": numeric}


def sample_densities(
    sampled: Mapping[str, Sampled], rng: np.random.Generator, progressbar: bool, **settings: Any
) -> dict[str, Group]:
    """Do `run_nuts` with no compiling, for independent densities named by their prefixes."""
    densities = [density for density, _ in sampled.values()]
    ends = np.cumsum([len(density.start) for density in densities]).tolist()
    parts = [slice(*pair) for pair in zip([0, *ends], ends, strict=False)]

    def joint(points: Array) -> tuple[Array, Array]:
        each = [density(points[part]) for density, part in zip(densities, parts, strict=True)]
        logs, gradients = zip(*each, strict=True)
        return np.add.reduce(logs), np.concatenate(gradients)

    if progressbar:
        from rich.progress import track

        settings["progress"] = partial(track, description="Sampling")
    start = np.concatenate([density.start for density in densities])
    points, statistics = sample_chains(joint, start, rng, **settings)
    posterior: Group = {}
    for (prefix, (density, variables)), part in zip(sampled.items(), parts, strict=True):
        drawn = density.parameters(points[part].reshape(-1, points[0].size))
        for name, values in variables({k: np.moveaxis(v, -1, 0) for k, v in drawn.items()}).items():
            axis = "level" if name in ("probability", "shared") else "column"
            axes = ["class"] if prefix == "class" else [f"{prefix}_{axis}", "class"]
            posterior[f"{prefix}_{name}"] = (
                ("chain", "draw", *axes[: values.ndim - 1]),
                values.reshape(*points.shape[1:], *values.shape[1:]),
            )
    stats: Group = {name: (("chain", "draw"), values) for name, values in statistics.items()}
    return {"posterior": posterior, "sample_stats": stats}
