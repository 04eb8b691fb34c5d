"""Statements about the risk, the paper's or a user's: their vocabulary, and their value on a problem."""
