from .comparison import Comparison as Comparison
from .drawing import panels as panels
from .parts import Part as Part
from .parts import Picture as Picture
from .parts import Table as Table
from .reading import StageResults as StageResults
