from fake_hosts import host  # noqa: F401
