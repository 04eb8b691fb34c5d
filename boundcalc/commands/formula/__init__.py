"""The formulas of the engines, run on SymPy symbols. This is the work of `formula`.

Read the files in this order:

- `command` goes from the arguments to a subject, and from that to the result.
- `subjects` and `gaussian` hold the subjects: the exact risks and the statements of each design.
- `translation` turns a statement into SymPy, for all problems (`general`) or for one (`instance`, `onehot`).
- `vectors` adds terms up over a problem's coordinates, and `facts` decides the inequalities that this meets.
- `sums` gives a sum its closed form, or else makes it safe to evaluate.
- `workspace` has the symbols of a formula, and `page` sets it in text or LaTeX.
- `theorem` shows a proved statement on such a page.
"""
