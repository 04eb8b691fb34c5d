"""Hold a statement against one problem, or search all problems for its extremes."""
