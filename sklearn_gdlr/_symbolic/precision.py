"""Estimate the rounding error of an equation, and the digits that its text needs."""

import numpy as np

from sklearn_gdlr._linalg.array_api import Floats
from sklearn_gdlr._symbolic.expansion import Expansion

_ROUND_OFF = 1e-12  # relative to the magnitudes that make up a coefficient
_MIN_DIGITS = 6
_MAX_DIGITS = 17
_LINEAR_DIGITS = 12  # of a linear equation whose data is unknown


def estimate_precision(
    expansion: Expansion, exponents: bytes | None
) -> tuple[Floats, int]:
    """Return the round-off of each coefficient, and the digits that the text needs.

    `exponents` holds the binary exponents, as int16, of the root mean square and then
    of the standard deviation of the regressor's features and targets.
    """
    magnitude = np.abs(expansion.model)
    d = len(expansion.model) - 1
    if exponents is None or len(exponents) != 4 * (d + magnitude.shape[1]):
        is_linear = all(len(term) == 1 for term in expansion.terms)
        digits = _LINEAR_DIGITS if is_linear else _MAX_DIGITS - 2
    else:
        powers = np.frombuffer(exponents, "<i2").reshape(2, -1)
        rms, std = np.ldexp(0.75, powers)  # the middle of the range of a mantissa
        term_sum = rms[:d] @ magnitude[:-1]
        raw_term_sum = expansion.compute_cancellation() @ magnitude
        cancellation = (term_sum + raw_term_sum) / std[d:]
        lost_digits = np.ceil(np.log10(cancellation.max() + 1))
        digits = int(np.clip(lost_digits + 4, _MIN_DIGITS, _MAX_DIGITS))
        # A parameter is negligible if its term is negligible beside y.
        magnitude[:-1] += (magnitude[:-1] > 0) * std[d:] / rms[:d, None]
        magnitude[-1] += rms[d:] + term_sum
    round_off = min(_ROUND_OFF, 10.0**-digits)
    return round_off * (abs(expansion.matrix) @ magnitude), digits
