"""The exact risk, the statements of the paper and the literal reference."""
