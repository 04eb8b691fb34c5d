"""Small neural networks trained on two tasks, as in the paper's Appendix E.2. See docs/networks.md.

`images` and `settings` need no PyTorch, so that bad input is refused before it is imported.
"""
