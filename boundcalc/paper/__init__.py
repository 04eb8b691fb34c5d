"""The theorems and lemmas of the paper, in the language in which users write their own."""
