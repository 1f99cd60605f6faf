"""A cell cut into a grid of patches that each hold one material, on which the modal method fits its polynomials.

`figures` reads the cell's shapes in a frame of their own, and `frame` lays that frame on the lattice. `survey` finds
the symmetries that hold even under `nudging`, and gives a `grid` of patches between `lines`. `sizes` says how finely
to solve. A plan needs these without importing torch, so they compute in NumPy.
"""
