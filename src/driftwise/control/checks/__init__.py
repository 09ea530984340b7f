"""Reasons to distrust or refuse a solution."""
