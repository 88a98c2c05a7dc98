"""The tests in these folders belong to the tasks, and fail until an agent has done its work."""

collect_ignore_glob = ["*"]
