"""Which answers of release 0.1.0's solvers are kept, and which were wrong."""

from dataclasses import replace

import pytest

from neon_hpc.problems import Circle, Domain, Footprint, Helmholtz, Material, PointSource, Rectangle
from neon_hpc.solvers.base import solver_for
from tests.physics.references import grating, pillar

GOLD = Material(index=0.22 + 6.71j)
ROD = Helmholtz(wavelength=1, polarization="Hz", shapes=(Circle(center=(0, -0.3), radius=0.1, material=GOLD),))
EMITTER = Helmholtz(wavelength=1, sources=(PointSource(position=(0, -0.1)),))
GOLD_RIDGE = (Rectangle(x=(0, 0.4), y=(-0.3, 0), material=GOLD),)
GUIDE = (Rectangle(x=(-1, 0.5), y=(0, 0.2), material=Material(index=3)),)


def is_still_right(problem, stored):
    solver = solver_for(problem)
    (released,) = solver.earlier_versions
    return solver.is_still_right(problem, stored, released)


KEPT = {
    "a grating": grating("Hz"),
    "by modes": grating("Hz", method="rcwa"),
    "with a tolerance": grating(tolerance=1e-5),
    "a metal ridge before its own metal": grating("Hz", shapes=GOLD_RIDGE, above=GOLD),
    "a metal rod": ROD,
    "an emitter on glass": replace(EMITTER, above=Material(index=1.5)),
    "a library pillar": pillar(0.34, 0.06, 0.48, material="TiO2"),
    "a tall pillar with many orders": pillar(height=1.2, orders=14),
    "an ellipse by elements": pillar(shape=Footprint(kind="ellipse", length=0.2, width=0.1), method="fem"),
}
WRONG = {
    "a metal grating by modes": grating("Hz", shapes=GOLD_RIDGE, method="rcwa"),
    "a shape in its own material": grating(shapes=(Rectangle(y=(0, 0.3), material=GOLD),), above=GOLD),
    "a rod before a metal": replace(ROD, above=GOLD),
    "an open problem with a tolerance": replace(ROD, tolerance=1e-4),
    "an emitter before a metal": replace(EMITTER, above=GOLD),
    "a guide up to the domain's edge": replace(EMITTER, shapes=GUIDE, domain=Domain(x=(-1, 1))),
    "an ellipse": pillar(shape=Footprint(kind="ellipse", length=0.2, width=0.1), orders=14),
    "a tall pillar": pillar(height=1.2),
    "few orders": pillar(orders=5),
    "a narrow gap": pillar(0.39),
    "a metal pillar": pillar(material=GOLD, method="fem"),
}


@pytest.mark.parametrize("name", KEPT | WRONG)
def test_only_wrong_answers_are_computed_again(name):
    assert is_still_right((KEPT | WRONG)[name], {}) == (name in KEPT)


@pytest.mark.parametrize(("lower_plane", "is_kept"), [(0.2, True), (0.0, False)])
def test_an_answer_that_was_referred_to_other_faces_is_wrong(lower_plane, is_kept):
    layer = Rectangle(y=(0.2, 0.5), material=Material(epsilon=4))
    problem = Helmholtz(wavelength=0.8, period=0.3, below="air", shapes=(layer,))
    assert is_still_right(problem, {"lower_plane": lower_plane, "upper_plane": 0.5}) == is_kept


@pytest.mark.parametrize(
    ("header", "is_kept"), [("# wl n k", True), ("# um Re(eps) Im(eps)", False), ("# eV n k", False)]
)
def test_an_answer_from_a_misread_table_is_wrong(tmp_path, header, is_kept):
    (tmp_path / "nk.txt").write_text(f"{header}\n0.5 2 0\n3 2 0\n")
    assert is_still_right(grating(above=Material(file=tmp_path / "nk.txt")), {}) == is_kept
