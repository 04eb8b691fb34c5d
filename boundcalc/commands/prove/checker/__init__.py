"""All that a proof has to trust. It works from the statement's text, in exact fractions and in Arb."""
