"""Reading the files that users give, and writing results as text and figures."""
