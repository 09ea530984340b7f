"""Files and frames into logs."""
