def parse_duration(text):
    """The seconds in a text such as "1h30m" or "45s".

    The units are h, m and s, in that order, each at most once and after a whole number.
    Anything else, the empty text included, raises ValueError.
    """
    raise NotImplementedError
