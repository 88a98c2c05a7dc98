import stock


def shelf_label(movements, item):
    return f"{item}: {stock.calc(movements, item)} left"
