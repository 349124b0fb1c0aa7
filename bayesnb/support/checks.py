"""Checks of scalar arguments, and the wording that errors and warnings share."""

import contextlib
import difflib
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

# Decorators from contextlib stand between some of our calls.
_OURS = f"{Path(__file__).parents[1]}{os.sep}", contextlib.__file__


def shown(value: Any) -> str:
    """Quote a user's value in a message, briefly and without NumPy's wrapper."""
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def listed(values: Iterable[Any], most: int = 8) -> str:
    """Quote the first few of several values."""
    values = list(values)
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + rest


def unknown(kind: str, name: Any, known: Sequence[Any]) -> ValueError:
    """Build the error for a name that does not exist, with the nearest one that does."""
    spellings = {str(option).casefold(): option for option in known}
    nearest = difflib.get_close_matches(str(name).casefold(), spellings, n=1)
    hint = f"Did you mean {shown(spellings[nearest[0]])}?" if nearest else ""
    return ValueError(
        f"There is no {kind} {shown(name)}. {hint or f'Choose from {listed(known)}.'}"
    )


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_OURS):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def check_whole(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {shown(value)}.")
    return int(value)


def check_positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be a positive, finite number; got {shown(value)}.")
    return float(value)


def check_fraction(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1; got {shown(value)}.")
    return float(value)


def check_choice(name: str, value: Any, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {listed(choices)}; got {shown(value)}.")
    return value


def check_factor(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise ValueError(f"factor must be above 0 and at most 1; got {shown(value)}.")
    return float(value)
