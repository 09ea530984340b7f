"""The time between rows: how the reward runs, gaps, unfinished steps, and the equation that each step gives."""
