"""Policy evaluation: summaries, moments, the estimate, its intervals and diagnostics."""
