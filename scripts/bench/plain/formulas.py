from collections.abc import Callable

import numpy as np

FORMULAS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "gaussian": lambda u: np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi),
    "epanechnikov": lambda u: 0.75 * np.maximum(1 - u**2, 0),
    "biweight": lambda u: 15 / 16 * np.maximum(1 - u**2, 0) ** 2,
    "uniform": lambda u: 0.5 * (np.abs(u) <= 1),
    "triangular": lambda u: np.maximum(1 - np.abs(u), 0),
}
# KDEpy's name for each kernel, and the kernel's sd, which is what it means by bandwidth.
IN_KDEPY = {
    "gaussian": ("gaussian", 1.0),
    "epanechnikov": ("epa", 5**-0.5),
    "biweight": ("biweight", 7**-0.5),
    "uniform": ("box", 3**-0.5),
    "triangular": ("tri", 6**-0.5),
}
