import numpy as np
import pytest
from PIL import Image

from neon_hpc.errors import InputError
from neon_hpc.problems import Material, Pixels
from neon_hpc.problems.materials import DEFAULT_PAGES, permittivity


def test_names_come_from_refractiveindex_info():
    assert np.sqrt(permittivity("TiO2", 0.532)).real == pytest.approx(2.450, abs=5e-4)
    assert np.sqrt(permittivity("SiO2", 0.5876)) == pytest.approx(1.45846, abs=1e-5)
    assert permittivity("Au", 0.7) == permittivity("Au/Johnson", 0.7) == permittivity("main/Au/Johnson", 0.7)
    assert all(permittivity(name, 0.7).imag >= 0 for name in DEFAULT_PAGES)


@pytest.mark.parametrize(
    ("name", "wavelength", "message"),
    [
        ("TiO", 0.5, "TiO2"),
        ("sio2", 0.5, "'SiO2'"),
        ("Au", 5, "covers"),
        ("GaN", 0.5, "GaN/"),
        ("AgGaSe2/Boyd-o", 2, "Boyd-o.*lacks a coefficient"),
    ],
)
def test_a_name_that_cannot_be_used_says_why(name, wavelength, message):
    with pytest.raises(InputError, match=message):
        permittivity(name, wavelength)


def test_loss_of_the_wrong_sign_is_refused():
    with pytest.raises(InputError, match=r"Did you mean 2\+1j"):
        Material(index=2 - 1j)


def index_from(tmp_path, text, wavelength=0.55):
    (tmp_path / "nk.csv").write_bytes(text.encode())
    return np.sqrt(permittivity(Material(file=str(tmp_path / "nk.csv")), wavelength))


@pytest.mark.parametrize(
    "text",
    [
        "wavelength,n,k\n0.5,2.0,0.1\n0.6,2.2,0.3\n",
        "\ufeffMy film, annealed\r\n\r\n Wavelength (nm) ; N ; K \r\n600;2,2;0,3\r\n;;\r\n500;2,0;0,1\r\n",
        "# measured in 2020\n# um n k\n0.5 2.0 0.1\n0.6  2.2  0.3",
        "# wl n\n0.5 2.0\n0.6 2.2\n# wl k\n0.5 0.1\n0.6 0.3\n",
        "Wavelength (Å),Re(n),Im(n)\n5000,2.0,0.1\n6000,2.2,0.3\n",
        "wavelength (nm),n,k\n500,2.0,0.1\n550,2.09,0.2\n550,2.11,0.2\n600,2.2,0.3\n",
        "Energy (eV),Wavelength (nm),n,k,eps1,eps2\n2.48,500,2.0,0.1,3.99,0.4\n2.07,600,2.2,0.3,4.75,1.32\n",
        "n and k by wavelength\nWavelength / nm\tn\tk\n500\t2.0\t0.1\n600\t2.2\t0.3\n",
        "index,wavelength in nm,Refractive index (n),k\n0,500,2.0,0.1\n1,600,2.2,0.3\n",
        "eV;n;k\n2,154258;2,2;0,3\n2,354258;2,0;0,1\n",
        "f (THz),n,k\n535.0772,2.2,0.3\n555.0772,2.0,0.1\n",
        "# E(eV) eps1 eps2\n2.154258 4.27 0.8\n2.354258 4.47 0.88\n",
        "# um  Re(eps)  Im(eps)\n0.5 4.27 0.8\n0.6 4.47 0.88\n",
        "wl,n\n0.5,2.0\n0.6,2.2\n\nwl,k\n0.4,0\n0.7,0.4\n",
        '"Wavelength, µm"\t"k"\t"n"\n0.5\t0.1\t2.0\n0.6\t0.3\t2.2\n',
        "% lambda [m]   n   k\n5e-7  2.0  0.1\n6e-7  2.2  0.3\n",
        "wavelength_nm,n,k,\n500,2.0,0.1,\n600,2.2,0.3,\n",
    ],
)
def test_tables_are_read_as_people_save_them(tmp_path, text):
    assert index_from(tmp_path, text) == pytest.approx(2.1 + 0.2j)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("wavelength,n,k\n500,2,0\n600,2,0\n", r"wavelength \(nm\)"),
        ("wavelength,n,k\n0.5,2,0\n0.6,two,0\n", "line 3, column 'n'"),
        ("wavelength,n,k\n0.5,2,-0.1\n0.6,2,0\n", "line 2.*positive k"),
        ("wavelength,n,k\n0.5,2,0\n0,6,2,1,0\n", "line 3.*commas"),
        ("wavelength,n,loss\n0.5,2,1\n0.6,2,1\n", "no column is called 'k'"),
        ("wavelength (in),n,k\n0.5,2,0\n0.6,2,0\n", "line 1.*no column has a unit"),
        ("energy,n,k\n0.5,2,0\n3,2,0\n", "line 1.*no column has a unit"),
        ("0.2 1.0 1e-6\n700 0.21 4.2\n900 0.29 5.8\n", "line 1.*no line names the columns"),
        ("wl,n,k\n0.2,1.0,0\n700,0.21,4.2\n900,0.29,5.8\n", "line 1.*in nm or in µm"),
        ("wl,n\n0.5,2\n0.6,2\nwl,n\n0.51,3\n0.61,3\n", "line 4.*second table of n"),
        ("wl,n\n0.5,2\n0.6,2\n0.51,3\n0.61,3\n", "line 4.*same range starts again"),
        ("wl,n,wl.1,k\n0.5,2,0.4,0\n0.6,2,0.7,1\n", "columns 1 and 3 are axes with different points"),
        ("wl,eps1,eps2\n0.5,-2,-0.1\n0.6,-3,-0.1\n", "line 2.*positive k or Im"),
        ("wavelength,n,k\n0.5,2,0\n0.5,3,0\n0.6,2,0\n", "another value"),
        ("wavelength\tn\n1,000\t2\n1,200\t2\n", "thousands"),
        ("wavelength,n\n#DIV/0!,2\n0.5,2\n0.6,2\n", "line 2.*not a number"),
        ("wavelength (nm);n\n500;2,5\n1.200;2,4\n", "line 3.*thousands"),
        ("wavelength,n\n0.5,2\n0.6,2\nTotal,4\n", "line 4.*total"),
        ("", "no line names"),
    ],
)
def test_a_table_that_is_unclear_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        index_from(tmp_path, text)


def test_a_page_of_the_database_is_read_as_a_file(tmp_path):
    formula = "  - type: formula 5\n    wavelength_range: 0.4 0.8\n    coefficients: 1.5 0.01 -2\n"
    table = "  - type: tabulated k\n    data: |\n        0.4 0.1\n        0.6 0.3\n"
    page = tmp_path / "film.YML"
    page.write_text(f"COMMENTS: A film\nDATA:\n{formula}{table}")
    assert np.sqrt(permittivity(Material(file=page), 0.5)) == pytest.approx(1.54 + 0.2j)
    with pytest.raises(InputError, match=r"covers 0\.4 to 0\.6"):
        permittivity(Material(file=page), 0.7)
    page.write_text(f"DATA:\n{formula}{table.replace('0.3', 'high')}")
    with pytest.raises(InputError, match=r"film\.YML, entry 2 of DATA"):
        permittivity(Material(file=page), 0.5)


@pytest.mark.parametrize("mode", ["L", "1", "P", "RGB", "RGBA", "I;16"])
def test_a_picture_is_upright_and_white_is_the_second_permittivity(tmp_path, mode):
    top_left_white = np.array([[1, 0, 0], [0, 0, 0]])
    picture = (
        Image.fromarray((top_left_white * 65535).astype(np.uint16))
        if mode == "I;16"
        else Image.fromarray((top_left_white * 255).astype(np.uint8)).convert(mode)
    )
    picture.save(tmp_path / "map.png")
    permittivities = Pixels(x=(0, 1), y=(0, 1), file=str(tmp_path / "map.png"), epsilon=(1, 12)).permittivities()
    np.testing.assert_array_equal(permittivities, [[1, 1, 1], [12, 1, 1]])


def test_an_array_may_be_one_of_a_stack_and_indexed_by_x_first(tmp_path):
    np.save(tmp_path / "maps.npy", 1 + np.arange(12).reshape(2, 3, 2))
    permittivities = Pixels(x=(0, 1), y=(0, 1), file=str(tmp_path / "maps.npy"), layer=1, axes="xy").permittivities()
    np.testing.assert_array_equal(permittivities, [[7, 9, 11], [8, 10, 12]])


def test_a_pickled_array_is_not_loaded(tmp_path):
    np.save(tmp_path / "map.npy", np.array([[{}]]))
    with pytest.raises(InputError, match="cannot be read"):
        Pixels(x=(0, 1), y=(0, 1), file=str(tmp_path / "map.npy")).permittivities()
