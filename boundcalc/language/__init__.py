"""The language of expressions, which options and statements share. It knows nothing of learning.

`parser` turns text into a `tree`, and `functions` is the table of functions. `evaluate` walks a tree in any
kind of number, and `values` uses it for exact numbers and for balls.
"""
