import stock


def shelf_label(movements, item):
    return f"{item}: {stock.units_in_stock(movements, item)} left"
