"""What an agent runs beside its router: a recorder, a shadow and a server."""
