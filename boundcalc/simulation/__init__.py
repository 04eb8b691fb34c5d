"""The learning methods, run on sampled data."""
