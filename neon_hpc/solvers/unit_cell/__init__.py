"""Vector Maxwell in any periodic cell, by high-order edge elements on prisms.

`resolution` says how finely to divide. `meshing` makes the cross-section's `mesh`: it takes each layer's `cut`, joins
its lines into curves on the `torus` (`tracing`), follows `slopes` by a `motion` of the plane, and adds `edge_layers` to
the `triangulation`. `elements`, `numbering` and `section` give the functions across the cell, `column` those along z,
and `ports` the half-spaces. They make the `equations`, whose `solving` gives a `response`. `solver` turns that into the
outputs, and `refinement` repeats it all until the answer settles.
"""
