def format_cents(cents):
    """Dollars with two decimals and commas between thousands. A minus sign stands before the dollar sign."""
    dollars, rest = divmod(abs(cents), 100)
    sign = "-" if cents < 0 else ""
    return f"{sign}${dollars:,}.{rest:02}"
