"""What every part shares: errors, text and files, redaction, and the values of the public API."""
