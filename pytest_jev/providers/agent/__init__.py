"""The user's own agent as a router: it builds each request, and we send it."""
