"""The language of expressions, which options and statements share. It knows nothing of learning.

`parser` turns text into a `tree`, and `printer` turns it back. `functions` is the table of functions.
`evaluate` walks a tree in any algebra: `values` has those of exact numbers and of balls, and `symbolic`
has SymPy's.
"""
