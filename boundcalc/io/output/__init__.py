"""Results as text: tables, JSON, CSV, Markdown, LaTeX and HTML. Builds strings; prints nothing."""
