"""Arithmetics, binomial expectations and sums over coordinates. Knows nothing of learning."""
