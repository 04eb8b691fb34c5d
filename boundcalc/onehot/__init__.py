"""The exact risk in the one-hot design, and the literal reference that it is held against."""
