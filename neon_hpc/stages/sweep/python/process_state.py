"""The settings of a whole process that a user's code commonly changes."""

import importlib
import os
import sys
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ProcessState:
    """The working folder, the search path, the environment, and the modes of NumPy and torch at one moment."""

    working_folder: str
    search_path: list[str]
    environment: dict[str, str]
    numpy_errors: dict[str, str]
    records_gradients: bool
    default_dtype: object

    @classmethod
    def present(cls) -> "ProcessState":
        """Give the state as it is now. Where torch is not loaded, it counts as having its defaults."""
        torch = sys.modules.get("torch")
        return cls(
            working_folder=os.getcwd(),
            search_path=sys.path[:],
            environment=dict(os.environ),
            numpy_errors={kind: str(action) for kind, action in np.geterr().items()},
            records_gradients=torch.is_grad_enabled() if torch else True,
            default_dtype=torch.get_default_dtype() if torch else None,
        )

    def restore(self) -> None:
        """Put the process into this state."""
        os.chdir(self.working_folder)
        sys.path[:] = self.search_path
        importlib.invalidate_caches()  # Python remembers the folder that a relative entry of the path has meant
        for name in os.environ.keys() - self.environment.keys():
            del os.environ[name]
        os.environ.update(self.environment.items() - os.environ.items())
        np.seterr(**self.numpy_errors)  # type: ignore[arg-type]
        if torch := sys.modules.get("torch"):
            torch.set_grad_enabled(self.records_gradients)
            torch.set_default_dtype(self.default_dtype or torch.float32)
