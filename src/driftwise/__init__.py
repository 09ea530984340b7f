"""Reinforcement learning in continuous time, on the clock that the data really has."""

import lazy_loader

# The public names are in __init__.pyi. Each is imported on first use, so that the command line starts at once.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("envs")  # It needs an extra, which `help` and `import *` must not.
__dir__ = __all__.copy
