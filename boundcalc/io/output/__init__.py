"""Results as text and as figures. Nothing here prints.

A `result` describes a `report` of lines and tables, which `text`, `documents` (CSV, Markdown and HTML) and
`latex` write. `records` makes JSON from its fields. It may also describe a `chart`, which `figure` draws.
`destinations` writes the files.
"""
