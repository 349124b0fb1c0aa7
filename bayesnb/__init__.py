"""Bayesian naive Bayes: exact predictions, with an interval on every probability.

The names in __init__.pyi are the public interface. Module paths below them are not.
"""

import lazy_loader

__version__ = "0.3.0"

# scikit-learn alone takes seconds to import, so each name is loaded on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
