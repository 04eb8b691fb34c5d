"""Results as text and as figures. Nothing here prints.

A `result` is its own JSON. It also describes a `report` of lines and tables, which is written as plain text,
as `documents` (CSV, Markdown and HTML) or as `latex`, and it may describe a `chart`. `numbers` says how
results hold numbers, and `destinations` writes the files.
"""
