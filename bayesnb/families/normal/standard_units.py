"""A PyMC transform. Importing this module imports PyMC."""

from typing import Any

import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesnb.support.numerics import Array


class StandardUnits(Transform):
    """The sampler moves in standard units, while the variable stays in the user's."""

    name = "standard"

    def __init__(self, centre: Array, scale: Array) -> None:
        self.centre, self.scale = centre, scale

    def forward(self, value: Any, *inputs: Any) -> Any:
        return (value - self.centre) / self.scale

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self.centre + self.scale * value

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros_like(value) + pt.log(self.scale)
