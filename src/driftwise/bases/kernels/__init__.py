"""The compiled code that evaluates bases and adds up their products."""
