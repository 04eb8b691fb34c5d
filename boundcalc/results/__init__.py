"""What the commands return, and the tables that show it."""
