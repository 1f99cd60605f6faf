"""Meta-holograms and metalenses: their optics, the networks that design them, and their masks.

A metasurface is a square lattice of pillars, with one pillar for each pixel of its pictures. All lengths are in µm.

    library, channels, fabrication     what the pillars do to light, what is to be shown, and what can be made
    optics, bench, propagation         from the pillars' sizes to the pictures that they show
    targets, glyph_targets, lenses     the pictures that are wanted
    objectives                         how far the pictures are from their targets, as one number
    descent, unrolled, pdss            three ways to find the sizes; `training` trains the last two
    designing, scores, masks           a whole design, how good it is, and its file for the fab

Tensors have these axes throughout. Rows count downwards.

    sizes      (batch, y, x, 2), the length along x and then the width along y
    jones      (batch, y, x, 2 × source), the real and imaginary parts of each source's Jones element
    pictures   (batch, channel, y, x), in units of the incident intensity; targets lie between 0 and 1
"""
