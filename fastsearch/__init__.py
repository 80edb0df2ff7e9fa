"""Compiled solvers that certify their answers.

The names in `__all__` and the `plot` module are the public API; the subpackages are internal.
`__init__.pyi` lists them. Each is imported on first use, so that `import fastsearch` loads neither
scikit-learn nor Numba.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "plot"]  # `import *` must not need matplotlib.
