"""Statements about the risk: the paper's, and a user's own."""
