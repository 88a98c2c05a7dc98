"""Numbers that come from outside."""

from numbers import Real

_LARGEST = 1e15


def amount(value: object) -> float | None:
    """A finite number from zero up, or None for anything else."""
    if type(value) is float or (isinstance(value, Real) and not isinstance(value, bool)):
        return float(value) if value < _LARGEST and not value < 0 else None
    return None
