"""Loading a trained surrogate. This imports neither Ray nor Zarr, so that a prediction needs neither."""

from pathlib import Path

from neon_hpc.networks.model_files import opened_model
from neon_hpc.surrogates.surrogate import FILE_KIND, Surrogate, problem_folder


def load_surrogate(path: str | Path) -> Surrogate:
    """Load a model's file onto the CPU, with the problem that it holds.

    Raises:
        InputError: If the file is missing, damaged or no surrogate's, or if its problem's files cannot be found.
    """
    with opened_model(FILE_KIND, path) as (record, tensors):
        if not record["problem"]:
            return Surrogate.from_file(record, tensors, None)
        from neon_hpc.config.templates import stored_template  # and with it pydantic, which model A can spare

        template = stored_template(record["problem"], problem_folder(Path(path), record, tensors), record["example"])
        return Surrogate.from_file(record, tensors, template)
