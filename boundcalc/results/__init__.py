"""What the results of several commands share."""
