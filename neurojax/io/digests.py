"""Hashes of scans' content, remembered so that a rerun does not read a whole biobank again."""

import time
from contextlib import suppress
from pathlib import Path

from neurojax.io.files import cache_folder, digest, file_digest, read_json, write_json

SMALL_BYTES = 2**18  # quicker to hash than to look up
SETTLED_SECONDS = 60  # a coarse or skewed clock could give a second write the first one's time


def remembered_digest(path: Path) -> str:
    """`file_digest`, from the cache while the file's path, size and times stay the same.

    Those include the time of the last change of status, which no program can set back.
    """
    status = path.stat()
    if status.st_size < SMALL_BYTES or time.time() - status.st_ctime < SETTLED_SECONDS:
        return file_digest(path)
    key = digest(str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    note = cache_folder() / "digests" / key[:2] / f"{key[2:32]}.json"
    with suppress(OSError, ValueError):
        return read_json(note)
    content = file_digest(path)
    with suppress(OSError):  # a cache that cannot be written only costs time
        write_json(note, content)
    return content
