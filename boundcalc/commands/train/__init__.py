"""Small neural networks trained on two tasks, as in the paper's Appendix E.2. See docs/networks.md.

Only experiment.py needs PyTorch, so that bad input is refused before it is imported.
"""
