"""`check`: statements held against one problem."""
