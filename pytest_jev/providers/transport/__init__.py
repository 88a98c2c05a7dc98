"""HTTP: requests, retries and the seam at which they are recorded."""
