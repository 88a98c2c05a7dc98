import math

from weights import to_grams

CENTS_PER_STARTED_KILO = 400


def quote(amount, unit):
    """The price of a parcel, in cents."""
    return math.ceil(to_grams(amount, unit) / 1000) * CENTS_PER_STARTED_KILO
