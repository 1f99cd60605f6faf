"""Vector Maxwell in a meta-atom's cell, by high-order edge elements on prisms.

`resolution` lays out the mesh lines. `section` gives the elements across the cell, `column` those along z, and `ports`
the half-spaces. `solver` joins them for one solve, and `refinement` repeats that until the answer settles.
"""
