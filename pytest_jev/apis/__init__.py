"""The wire formats of the services that route."""
