"""The learners, run on sampled data. runs.py is the way in, and scan.py serves `plan`."""
