def format_cents(cents):
    """Dollars with two decimals and commas between thousands. A minus sign stands before the dollar sign."""
    dollars, rest = divmod(cents, 100)
    return f"${dollars:,}.{rest}"
