"""`verify`: the claims of problem files, held against the other commands."""
