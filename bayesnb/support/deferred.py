"""PyMC and PyTensor take seconds to import, so these stand in for them until they are used."""

from importlib import import_module
from types import ModuleType
from typing import Any


class _Deferred(ModuleType):
    """`lazy_loader.load` would import PyTensor at once, to find its submodule."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self.__name__), name)


pm, pt = _Deferred("pymc"), _Deferred("pytensor.tensor")
