"""What is asked: the tasks, the learners and Σ, from the options as they were given to exact numbers."""
