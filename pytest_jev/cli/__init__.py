"""The jev-routing command, one file per subcommand."""
