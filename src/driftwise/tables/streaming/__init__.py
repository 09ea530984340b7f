"""Logs larger than memory. A file is cut into pieces; within a piece, the rows of one episode are a segment."""
