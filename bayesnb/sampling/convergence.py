"""Say in plain words when draws cannot be trusted.

R-hat and the effective draws are the rank-normalised ones of Vehtari and others (2021). They are
worked out here because importing ArviZ takes about as long as sampling a small model.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import fdtri, ndtri
from scipy.stats import rankdata

from bayesnb.sampling.containers import Group
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import warn
from bayesnb.support.numerics import Array, divide

WORST_R_HAT = 1.01
FEWEST_EFFECTIVE_DRAWS = 400
FEWEST_DRAWS_A_CHAIN = 4
FALSE_ALARM_RATE = 1e-4


def check_draws(groups: Mapping[str, Group], coords: Mapping[str, Sequence[Any]]) -> None:
    """Warn of divergences, of chains that disagree and of too few effective draws.

    Draws with no `sample_stats` may be independent ones, so only their R-hat is judged.
    """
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
    numbers = np.moveaxis(numbers, 2, 0)
    # A number that never changes is held fixed, unless the sampler moved none at all.
    judged = np.flatnonzero(np.ptp(numbers, axis=(1, 2)) > 1e-12 * np.abs(numbers[:, 0, 0]))
    if not len(judged) or draws < FEWEST_DRAWS_A_CHAIN:
        if statistics:
            warn("The chains never moved, or have too few effective draws to check. Raise draws.")
        return
    parts = [judged[part] for part in blocks(len(judged), chains * draws, 2**20)]
    if chains > 1:
        found = np.concatenate([r_hat(numbers[part]) for part in parts])
        chance = 0.0 if statistics else _r_hat_by_chance(chains, draws, len(judged))
        if found.max() > max(WORST_R_HAT, chance):
            name = _name(posterior, coords, judged[found.argmax()])
            warn(
                f"The chains disagree: R-hat is {found.max():.3f} for {name}, above {WORST_R_HAT}. "
                "Raise tune and draws."
            )
    if statistics:
        found = np.concatenate([effective_draws(numbers[part]) for part in parts])
        if found.min() < FEWEST_EFFECTIVE_DRAWS:
            name = _name(posterior, coords, judged[found.argmin()])
            warn(
                f"There are only {found.min():.0f} effective draws of {name}, and intervals need "
                f"about {FEWEST_EFFECTIVE_DRAWS}. Raise draws or chains."
            )


def _name(posterior: Group, coords: Mapping[str, Sequence[Any]], position: int) -> str:
    """Name one of the variables' numbers, laid end to end, as in gaussian_mean[age, ill]."""
    ends = np.cumsum([values[0, 0].size for _, values in posterior.values()])
    which = int(ends.searchsorted(position, side="right"))
    name, (dims, values) = list(posterior.items())[which]
    places = np.unravel_index(position - ends[which] + values[0, 0].size, values.shape[2:])
    pairs = zip(dims[2:], places, strict=True)
    labels = [str(coords[dim][int(i)] if dim in coords else i) for dim, i in pairs]
    return f"{name}[{', '.join(labels)}]" if labels else name


def _r_hat_by_chance(chains: int, draws: int, numbers: int) -> float:
    """Give an R-hat that independent draws hardly reach. Its square is linear in an F ratio."""
    halves, length = 2 * chains, draws // 2
    ratio = fdtri(halves - 1, halves * (length - 1), 1 - FALSE_ALARM_RATE / numbers)
    return float(np.sqrt(1 + (ratio - 1) / length))


def _halves(x: Array) -> Array:
    length = x.shape[2] // 2
    return np.concatenate([x[..., :length], x[..., -length:]], axis=1)


def _normal_scores(x: Array) -> Array:
    ranks = rankdata(x.reshape(len(x), -1), axis=1)
    return ndtri((ranks - 3 / 8) / (x[0].size + 1 / 4)).reshape(x.shape)


def _variances(z: Array) -> tuple[Array, Array]:
    """Give the variance within chains, and that of all draws."""
    within = z.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (1 - 1 / z.shape[2]) + z.mean(axis=2).var(axis=1, ddof=1)


def r_hat(x: Array) -> Array:
    """Compare the chains' locations, and their spreads. `x` is (numbers, chains, draws)."""
    x = _halves(x)
    folded = np.abs(x - np.median(x, axis=(1, 2), keepdims=True))
    both = (_variances(_normal_scores(each)) for each in (x, folded))
    return np.sqrt(np.max([divide(total, within, np.inf) for within, total in both], axis=0))


def effective_draws(x: Array) -> Array:
    """Sum the autocorrelations in pairs, for as long as those are positive and falling."""
    z = _normal_scores(_halves(x))
    (within, total), length, size = _variances(z), z.shape[2], z[0].size
    power = np.abs(np.fft.rfft(z - z.mean(axis=2, keepdims=True), 2 * length)) ** 2
    covariance = np.fft.irfft(power.mean(axis=1))[:, : length - length % 2] / length
    correlation = 1 - divide(within[:, None] - covariance, total[:, None])
    correlation[:, 0] = 1
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1).clip(min=0)
    return size / (2 * pairs.sum(axis=1) - 1).clip(min=1 / np.log10(size))
