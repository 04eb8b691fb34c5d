"""One command in each module or folder: a Problem goes in, and a frozen result comes out."""
