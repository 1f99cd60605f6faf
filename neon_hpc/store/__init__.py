"""The Zarr store, which is the only state of a campaign. It knows neither physics nor Ray.

A store is a folder:

    zarr.json       the campaign that last ran here                            root.py, records.py
    STAGE/          a group: an array for each parameter and each output       group.py, arrays.py, packed.py
    STAGE/_files/   what a stage keeps that is no array, such as a model
    _aside/         groups that edits have replaced, which serve as donors     donors.py, reuse.py
    _run/           the lock, the record and log of the run, and its jobs      lock.py

A kill or a power cut at any moment loses no result that was shown as done. Three rules see to that. A file is
replaced whole and never changed (disk.py), or else is a shard, which is only added to (shards.py). A case's values are
written before its status (writer.py). A group is built out of sight and renamed into place (root.py).
"""

import lazy_loader

# The names that a new kind of stage needs are listed in __init__.pyi. They load on first use, as Zarr is slow.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
