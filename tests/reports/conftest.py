from report_browser import browser, tab, visit  # noqa: F401
