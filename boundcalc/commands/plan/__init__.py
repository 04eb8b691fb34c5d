"""`plan`: the memory that meets a goal."""
