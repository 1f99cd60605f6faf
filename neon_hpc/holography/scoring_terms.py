"""What the command line and reports must know of a design's scores, with no need to import torch."""

LIBRARY = "library_"  # before a score's name, it names the score that leaves the coupling out
LIBRARY_ALONE = "the library alone, without coupling"
USUAL_PATCHES = 4  # that are solved for the scores, where there is no model of the coupling
MOST_PATCHES = 1000
