"""The formulas of the engines, run on SymPy symbols. This is the work of `formula`.

Read the files in this order:

- `answer` goes from the command's arguments to a subject, and from that to the result.
- `subjects` and `gaussian` hold the subjects: the exact risks and the statements of each design.
- `translation` turns a statement into SymPy, for all problems (`general`) or for one (`instance`, `onehot`).
- `vectors` adds terms up over a problem's coordinates, and `facts` decides the inequalities that this meets.
- `workspace` names the parts of a formula, `notation` writes one line of it, and `page` sets the whole.
- `sums` makes the expressions safe to evaluate.
- `theorem` shows a proved statement, and `transcription` hands its trees to the same printer.
"""
