"""`audit`: the constants of a statement, as a search over all problems observes them."""
