"""The `rate` command: orders of growth as n → ∞, derived from the exact formulas.

`question` reads what is asked. `derivation` runs the one-hot formulas on `leading_terms`, with each vector
described by `profiles` and each sum worked out by `summation`. `answers` compares the outcome with `readings`
of the exact engine. With symbols in the exponents, `cases` repeats the derivation until `regions` has covered
all their values.
"""
