"""What a log and its fit are held against."""
