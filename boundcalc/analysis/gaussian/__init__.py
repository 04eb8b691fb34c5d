"""`risk` and `check` in the Gaussian design."""
