# Type checkers read this, and so does __init__.py. `name as name` is how a stub offers a name.

from .api.campaigns import plan as plan
from .api.campaigns import run as run
from .api.campaigns import submit as submit
from .api.differentiable import differentiable as differentiable
from .api.doctor import doctor as doctor
from .api.holograms import design as design
from .api.masks import mask as mask
from .api.reports import export as export
from .api.reports import preview as preview
from .api.reports import report as report
from .api.starting import init as init
from .api.starting import schema as schema
from .api.stores import cancel as cancel
from .api.stores import compare as compare
from .api.stores import open as open  # noqa: A004
from .api.stores import prune as prune
from .api.stores import status as status
from .api.surrogates import Neon as Neon
from .solvers.dispatch import solve as solve
