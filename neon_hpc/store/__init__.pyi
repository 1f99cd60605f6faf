from .cases import Cases as Cases
from .dataset import open_input as open_input
from .group import Group as Group
from .layout import Layout as Layout
from .layout import Variable as Variable
from .root import Store as Store
