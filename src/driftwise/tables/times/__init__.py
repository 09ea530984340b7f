"""Cells as timestamps, and timestamps as times on the log's clock."""
