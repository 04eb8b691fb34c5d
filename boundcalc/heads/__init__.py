"""A ridge head on real features and labels: the learners, their measurement, and the advice."""
