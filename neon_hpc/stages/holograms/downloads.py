"""Public data and weights, fetched once when a campaign names them."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from neon_hpc.errors import RunError

log = logging.getLogger(__name__)

CACHE = "NEON_HPC_CACHE"  # the variable that moves the downloads' folder
HUB_FILE = "model.safetensors"


@dataclass(frozen=True)
class Archive:
    """A public file.

    Attributes:
        url: Where it is published.
        name: What it is called in the cache.
        checksum: Its hash as pooch takes it, such as 'md5:…', if its makers give one.
    """

    url: str
    name: str
    checksum: str | None = None

    @property
    def path(self) -> Path:
        """Where it lies once it is downloaded."""
        import pooch

        return Path(os.environ.get(CACHE) or pooch.os_cache("neon-hpc")).expanduser().resolve() / self.name

    def fetch(self) -> Path:
        """Download it unless the cache has it, and give its path."""
        import pooch

        if not self.path.exists():
            log.warning("Downloading %s to %s", self.url, self.path)
        pooch.get_logger().setLevel(logging.WARNING)
        try:
            return Path(pooch.retrieve(self.url, self.checksum, self.name, self.path.parent))
        except (OSError, ValueError) as error:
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


def hub_weights(repository: str) -> str:
    """Give the path of a model's safetensors file. Hugging Face is asked only if its cache lacks the file."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, HUB_FILE)
    if isinstance(cached, str):
        return cached
    log.warning("Downloading %s from Hugging Face", repository)
    try:
        return str(hf_hub_download(repository, HUB_FILE, token=False))
    except OSError as error:
        raise RunError(
            f"{repository} could not be downloaded: {str(error)[:300]}\nYou can name a file instead."
        ) from None
