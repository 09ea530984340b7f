"""What an action does, learned from a log."""
