from recording_fixtures import project, proxy, service  # noqa: F401
