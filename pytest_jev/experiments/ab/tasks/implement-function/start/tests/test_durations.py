import unittest

from durations import parse_duration


class DurationTest(unittest.TestCase):
    def test_one_unit(self):
        self.assertEqual(parse_duration("45s"), 45)

    def test_two_units(self):
        self.assertEqual(parse_duration("1h30m"), 5400)
