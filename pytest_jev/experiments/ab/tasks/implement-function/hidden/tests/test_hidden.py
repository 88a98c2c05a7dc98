import unittest

from durations import parse_duration


class HiddenTest(unittest.TestCase):
    def test_values(self):
        for text, seconds in [("2h3m4s", 7384), ("0s", 0), ("90m", 5400), ("1h5s", 3605)]:
            self.assertEqual(parse_duration(text), seconds)

    def test_refusals(self):
        for text in ["", "10", "h", "5s1m", "1h1h", "1.5h", "-3s", "2d"]:
            with self.assertRaises(ValueError):
                parse_duration(text)
