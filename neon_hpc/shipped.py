"""The folders at the top of the repository that a wheel carries too."""

from pathlib import Path


def shipped(folder: str) -> Path:
    """Give the path of such a folder, whether the package was installed from a wheel or runs from a checkout."""
    package = Path(__file__).parent
    in_wheel = package / "_shipped"
    return (in_wheel if in_wheel.is_dir() else package.parent) / folder
