"""The whole vocabulary as frozen pydantic nodes, with defaults, limits and the words that document them."""

import pkgutil
from importlib import import_module

# Operations are found as subclasses of `Node`, so every module here is imported.
for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
