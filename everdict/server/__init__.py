"""What happens to a request before and after it has a worker thread."""
