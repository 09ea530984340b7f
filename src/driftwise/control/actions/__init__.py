"""Kinds of action set, one file each behind `base.ActionSet`, and the numerics that they use."""
