"""What unlike neighbours do to a pillar's light, which a library leaves out.

    patches      small periodic arrays that are cut from designs and solved by Maxwell's equations
    error_law    how solved light differs from predicted light, as a gain and a noise for each direction
    network      a few steps of light through the layer of pillars, with factors that are learned
    fitting      how such a network learns from patches
    model        a fitted network with the error that it leaves, and its file
    tables       a model as a bench uses it, on designs of any size

All of this is written for light that comes in along x. Light along y sees the transposed array in the same way.
"""
