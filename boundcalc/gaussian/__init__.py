"""The Gaussian design: an input of task t is x ~ N(0, C_t), so C₁ and C₂ are the paper's G and H.

The paper bounds only OCL here (Theorems 18 and 19). These risks are our own: exact where least squares is
determined, and otherwise from random-matrix heuristics that simulations bear out (docs/gaussian.md).
Start at updates.py, which has one task's effect and the notation, and then geometry.py.
"""
