def units_in_stock(movements, item):
    return sum(change for name, change in movements if name == item)
