"""Figures that only the HTML and Markdown reports show."""
