"""A page of refractiveindex.info in the database's own YAML, from the installed copy or from a user's file."""

import numpy as np

from neon_hpc.errors import InputError
from neon_hpc.problems.dispersion import Curve, Dispersion
from neon_hpc.text.files import read_text

MAX_BYTES = 20_000_000
_FORMULAS = range(1, 10)  # the numbers by which the database names its dispersion formulas


def read_page(path: str, source: str) -> Dispersion:
    """Read the tables and formulas under DATA. `source` names the page in messages."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    text = read_text(path, MAX_BYTES)
    curves: dict[str, Curve] = {}
    place = "DATA"
    try:
        for number, entry in enumerate(YAML(typ="base").load(text)["DATA"], 1):
            place = f"entry {number} of DATA"
            curves |= _curves(entry)  # some pages tabulate what a formula before them gave
    except (YAMLError, RecursionError) as error:
        raise InputError(f"{source}: this is not YAML: {' '.join(str(error).split())[:300]}") from None
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{source}, {place}: this cannot be read as a page of refractiveindex.info: {cause}."
        ) from None
    if "n" not in curves:
        raise InputError(f"{source} gives no refractive index, n.")
    return Dispersion(source, curves["n"], curves.get("k"))


def _curves(entry: dict[str, str]) -> dict[str, Curve]:
    """Give the curves of n, of k or of both that one entry of DATA holds."""
    form, variant = entry["type"].split()
    if form == "tabulated" and variant in ("n", "k", "nk"):
        wavelengths, *columns = np.loadtxt(entry["data"].splitlines(), ndmin=2, unpack=True)
        return {name: Curve.through(wavelengths, values) for name, values in zip(variant, columns, strict=True)}
    if form != "formula" or int(variant) not in _FORMULAS:
        raise ValueError(f"its type is '{entry['type']}'")
    # The library has no public way to read a file, nor to evaluate a formula.
    from refractiveindex.refractiveindex import _compute_formula

    coefficients = [float(word) for word in entry["coefficients"].split()]
    shortest, longest = map(float, (entry.get("wavelength_range") or entry["range"]).split())

    def index(wavelength: float) -> float:
        with np.errstate(all="ignore"):
            return float(_compute_formula(int(variant), coefficients, wavelength))

    try:
        index(shortest)
    except IndexError:
        raise ValueError("its formula lacks a coefficient") from None
    return {"n": Curve(index, shortest, longest)}
