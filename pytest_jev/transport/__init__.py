"""How a request reaches a service, and what its reply means."""
