"""Files and frames, opened as tables: their headers found, and their cells not yet interpreted."""
