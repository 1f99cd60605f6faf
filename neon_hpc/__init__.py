"""Large nanophotonics studies from one campaign file.

Each name is imported on its first use, so importing this package is instant. `__init__.pyi` lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
