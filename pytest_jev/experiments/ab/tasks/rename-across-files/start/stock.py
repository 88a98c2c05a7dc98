def calc(movements, item):
    return sum(change for name, change in movements if name == item)
