"""The folders at the top of the repository that a wheel carries too."""

from pathlib import Path


def shipped(folder: str) -> Path:
    package = Path(__file__).parent
    return package / "_shipped" / folder if (package / "_shipped").is_dir() else package.parent / folder
