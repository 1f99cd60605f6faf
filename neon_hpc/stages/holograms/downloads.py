"""Public data and weights, fetched once when a campaign names them."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from typing_extensions import override

from neon_hpc.errors import DISK_FULL, RunError, lack_of_room

log = logging.getLogger(__name__)

CACHE = "NEON_HPC_CACHE"  # the variable that moves the downloads' folder
HUB_FILE = "model.safetensors"

_brought_along: ContextVar[Path | None] = ContextVar("brought_along", default=None)


@contextmanager
def brought_along_in(folder: Path) -> Iterator[None]:
    """Look in this folder first, where each download that a submission has fetched lies under its `file_name`."""
    before = _brought_along.set(folder)
    try:
        yield
    finally:
        _brought_along.reset(before)


class Download(ABC):
    """A public file."""

    @property
    @abstractmethod
    def file_name(self) -> str:
        """What it is called among the other downloads."""

    def fetch(self) -> Path:
        """Give its path. It is downloaded only if the job has not brought it along, and the cache lacks it."""
        folder = _brought_along.get()
        if folder and (folder / self.file_name).exists():
            return folder / self.file_name
        return self._fetch_into_cache()

    @abstractmethod
    def _fetch_into_cache(self) -> Path:
        """Download it unless the cache has it, and give its path there."""


@dataclass(frozen=True)
class Archive(Download):
    """A file at an address.

    Attributes:
        url: Where it is published.
        name: What it is called in the cache.
        checksum: Its hash as pooch takes it, such as 'md5:…', if its makers give one.
    """

    url: str
    name: str
    checksum: str | None = None

    @property
    @override
    def file_name(self) -> str:
        return self.name

    @property
    def path(self) -> Path:
        """Where it lies once it is downloaded."""
        import pooch

        return Path(os.environ.get(CACHE) or pooch.os_cache("neon-hpc")).expanduser().resolve() / self.name

    @override
    def _fetch_into_cache(self) -> Path:
        import pooch

        if not self.path.exists():
            log.warning("Downloading %s to %s", self.url, self.path)
        pooch.get_logger().setLevel(logging.WARNING)
        try:
            return Path(pooch.retrieve(self.url, self.checksum, self.name, self.path.parent))
        except (OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno in DISK_FULL:
                raise RunError(f"{lack_of_room(error.errno, self.path)} {CACHE} can name another folder.") from None
            raise RunError(
                f"{self.url} could not be downloaded: {str(error)[:300]}\nYou can save it as {self.path} yourself."
            ) from None


_DIV2K = "https://data.vision.ee.ethz.ch/cvl/DIV2K"
ARCHIVES = {
    "div2k_train": Archive(f"{_DIV2K}/DIV2K_train_HR.zip", "DIV2K_train_HR.zip"),
    "div2k_valid": Archive(f"{_DIV2K}/DIV2K_valid_HR.zip", "DIV2K_valid_HR.zip"),
    "emnist": Archive(
        "https://biometrics.nist.gov/cs_links/EMNIST/gzip.zip", "emnist.zip", "md5:58c8d27c78d21e728a6bc7b3cc06412e"
    ),
}


@dataclass(frozen=True)
class HubWeights(Download):
    """The safetensors file of a model in a `repository` of Hugging Face, which has a cache of its own."""

    repository: str

    @property
    @override
    def file_name(self) -> str:
        return f"{self.repository.replace('/', '--')}.safetensors"

    @override
    def _fetch_into_cache(self) -> Path:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        cached = try_to_load_from_cache(self.repository, HUB_FILE)
        if isinstance(cached, str):
            return Path(cached)
        log.warning("Downloading %s from Hugging Face", self.repository)
        try:
            return Path(hf_hub_download(self.repository, HUB_FILE, token=False))
        except OSError as error:
            raise RunError(
                f"{self.repository} could not be downloaded: {str(error)[:300]}\nYou can name a file instead."
            ) from None


def hub_weights(repository: str) -> str:
    """Fetch a model's safetensors file, and give its path."""
    return str(HubWeights(repository).fetch())
