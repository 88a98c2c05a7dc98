"""What a shell command does: read, write or execute."""
