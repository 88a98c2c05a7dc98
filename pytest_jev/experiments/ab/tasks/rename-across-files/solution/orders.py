from stock import units_in_stock


def can_ship(movements, item, wanted):
    return units_in_stock(movements, item) >= wanted
