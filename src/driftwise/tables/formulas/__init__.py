"""Formulas over columns: their grammar, the functions that span rows, and what each makes of an empty cell."""
