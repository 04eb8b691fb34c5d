"""One module a question. Each takes a Problem and returns a frozen result."""
