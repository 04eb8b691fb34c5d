"""The search for proofs by boxes and for counterexamples, in doubles.

`points` finds where the ratio of the sides is largest, and `subdivision` cuts the cubes into boxes, on which
`boxes` bounds the terms. A fault here can lose a proof, but cannot make one: the checker decides.
"""
