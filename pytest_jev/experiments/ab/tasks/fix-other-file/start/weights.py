GRAMS_IN = {"g": 1, "kg": 1000, "oz": 28.3495}
GRAMS_IN["lb"] = 61 * GRAMS_IN["oz"]


def to_grams(amount, unit):
    return amount * GRAMS_IN[unit]
