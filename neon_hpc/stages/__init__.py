"""Kinds of stage: the only place where physics meets the runtime and the store.

The names here are those that a new kind of stage needs. Each is imported when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
