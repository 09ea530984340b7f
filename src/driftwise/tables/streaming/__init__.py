"""A log that is read one partition at a time.

A partition is a range of one file that fits in memory. A segment is the rows of one episode within a partition.
"""
