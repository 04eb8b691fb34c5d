"""The formulas of boundcalc.theory, run on SymPy symbols."""
