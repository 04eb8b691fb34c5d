"""The formulas of boundcalc.theory, run on SymPy symbols.

`choosing` picks a subject (`claims`, `gaussian`). `translation` turns a statement into SymPy, either in
general (`general`, `general_onehot`) or on a problem (`instance`, `onehot`, `summing`). `sheet` sets the
result as text or LaTeX, and `source` as text for SymPy.
"""
