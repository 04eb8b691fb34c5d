"""Proofs of a statement's constants: `search` proposes one, and `checker` decides (docs/proofs.md)."""
