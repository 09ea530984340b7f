"""Pure formulas, and the means to compile them."""
