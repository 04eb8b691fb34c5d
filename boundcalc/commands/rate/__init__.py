"""The `rate` command: orders of growth as n → ∞, derived from the exact formulas.

`question` reads what is asked. `derivation` runs the one-hot formulas on `leading_terms`. For that, a number
is one of the `series`, a spectrum is one of the `vectors`, and `summation` divides each sum into `scales`.
`answers` holds the outcome against the `evidence` of the exact engine. With `symbols` in the exponents, the
derivation is repeated until all their values are covered, and `least_memory` builds on that.
"""
