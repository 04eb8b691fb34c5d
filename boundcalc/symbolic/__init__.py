"""The formulas of boundcalc.theory, run on SymPy symbols.

`choosing` picks a subject (`claims`, `gaussian`). `translation` turns a statement into SymPy, either in
general (`general`, `general_onehot`) or on a problem (`answer`, `instance`, `onehot`, `summation`). `sheet`
sets the result as text or LaTeX (`layout`, `notation`), and `source` as text for SymPy. `theorem` shows a
proved statement, and `transcription` hands its trees to the same printer.
"""
