"""The log that a run keeps in its store."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from typing_extensions import override

MAX_LOG_BYTES = 20_000_000


class _LogFile(RotatingFileHandler):
    @override
    def handleError(self, record: logging.LogRecord) -> None:
        """Lose the line in silence. The store reports a full disk."""


@contextmanager
def logging_to(file: Path) -> Iterator[None]:
    """Write the package's log to a file, ending with the error that stops the block, if one does.

    Lines that begin with "Note: " reach the terminal too, unless the caller has set up logging of its own.
    """
    log_file = _LogFile(file, maxBytes=MAX_LOG_BYTES, backupCount=1, encoding="utf-8")
    log_file.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    terminal = logging.StreamHandler()
    terminal.addFilter(lambda record: record.getMessage().startswith("Note: "))
    logger = logging.getLogger("neon_hpc")
    logger.setLevel(logging.INFO)
    if not logger.hasHandlers():
        logger.addHandler(terminal)
    logger.addHandler(log_file)
    try:
        yield
    except Exception as error:
        logger.info("The run stopped: %s", error)
        raise
    finally:
        logger.removeHandler(terminal)
        logger.removeHandler(log_file)
        with suppress(OSError):
            log_file.close()
