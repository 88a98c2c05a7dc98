from stock import calc


def can_ship(movements, item, wanted):
    return calc(movements, item) >= wanted
