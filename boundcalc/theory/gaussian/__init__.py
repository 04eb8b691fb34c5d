"""The Gaussian design: x = G^(1/2) z with z standard normal."""
