"""Files and frames into logs.

`sources` opens a table, `columns` parses its cells (with `cells` and `times`), and `rows` sorts and cleans them and
computes the `formulas`. `reading` does that once for a whole log, and `streaming` for one partition at a time.
"""
