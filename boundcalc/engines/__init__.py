"""The risk of every learner, from one engine for each design."""
