"""The errors by which a system says that a disk, or a quota on it, is full."""

import errno

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
