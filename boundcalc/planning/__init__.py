"""Find the memory that meets a goal."""
