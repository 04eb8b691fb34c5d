"""Ridge regression on real features and labels: the learners, their measurement, and the advice.

Here a *head* is a linear last layer on fixed features. It is not the paper's head of a spectrum.
"""
