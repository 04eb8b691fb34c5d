"""The `prove` command: whether a statement holds on every one-hot problem (docs/proofs.md).

There are two methods, and verdict.py combines them. `orders` decides whether some constant exists. The method
of boxes makes constants explicit: `search` proposes a proof from the quick `estimates`, and `checker` accepts
or rejects it in exact and certified arithmetic.
"""
