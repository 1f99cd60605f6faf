"""The package's names, `init`, `schema` and `doctor`."""

import json
import os
import pydoc
import subprocess
import sys

import jsonschema
import pytest

import neon_hpc
from neon_hpc.api.starting import examples
from neon_hpc.config.document import Document
from neon_hpc.errors import InputError
from tests.helpers import ROOT, cli, require_petsc, write


def test_the_package_lists_its_names_and_imports_each_only_when_it_is_used():
    program = "import sys, neon_hpc; print(*dir(neon_hpc)); print(*sys.modules)"
    names, modules = map(str.split, subprocess.check_output([sys.executable, "-c", program], text=True).splitlines())
    assert {"Neon", "open", "run", "solve", "status"} <= set(names) == set(neon_hpc.__all__)
    assert not {"neon_hpc.api", "numpy"} & set(modules)
    manual = pydoc.render_doc(neon_hpc, renderer=pydoc.plaintext)
    assert all(f"{name}(" in manual for name in names)
    assert not hasattr(neon_hpc, "absent")


def test_init_copies_an_example_and_overwrites_nothing(folder):
    assert all(examples().values()) and examples()["slab"] == "The dielectric slab of the Neon study, in vacuum"
    assert neon_hpc.init("slab", "new").read_text() == (ROOT / "campaigns/slab.yaml").read_text()
    for example, message in (("slab", "exists already"), ("slabs", "Did you mean 'slab'")):
        with pytest.raises(InputError, match=message):
            neon_hpc.init(example, "new")


def test_the_schemas_accept_what_is_shipped_and_find_a_typo():
    for site, folder in ((False, "campaigns"), (True, "cluster")):
        schema = neon_hpc.schema(site=site)
        jsonschema.Draft7Validator.check_schema(schema)
        for path in (ROOT / folder).glob("*.yaml"):
            jsonschema.Draft7Validator(schema).validate(Document.read(path).data)
    validator = jsonschema.Draft7Validator(neon_hpc.schema())
    text = (ROOT / "campaigns/holes.yaml").read_text()
    for old, new in (("period", "peroid"), ("kind: sweep", "kind: swep"), ("material", "materiel"), ("size", "sise")):
        assert not validator.is_valid(Document("holes", text.replace(old, new)).data)


def test_the_doctor_tries_each_part(folder):
    require_petsc()
    for program in ("sbatch", "scontrol"):
        write(f"bin/{program}", "#!/bin/sh\necho 'Slurmctld(primary) is DOWN'; exit 1").chmod(0o755)
    done = cli(
        "doctor", "--json", env=os.environ | {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}", "SLURM_CONF": "x"}
    )
    findings = {finding["part"]: finding for finding in json.loads(done.stdout)}
    assert [findings[part]["state"] for part in ("PETSc", "MPI", "Ray", "Slurm")] == ["ok", "ok", "ok", "broken"]
    assert done.returncode == 1 and "DOWN" in findings["Slurm"]["found"] and "munge" in findings["Slurm"]["remedy"]
