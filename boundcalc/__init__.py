"""Exact risk of regularised continual learning."""

__version__ = "0.1.0"
