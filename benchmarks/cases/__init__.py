"""The cases of everything.py: (name, sizes, what the floor is, a function of size and folder).

That function returns two calls to time: driftwise's, and the floor's.
"""
