"""`sweep`: how the risk changes with one setting, or with two."""
