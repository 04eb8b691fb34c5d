"""Looks for proofs and counterexamples in doubles. A fault here can lose a proof, but not make one."""
