from .base import Input as Input
from .base import Stage as Stage
from .entry import Entry as Entry
from .resources import Resources as Resources
from .task import StageTask as StageTask
