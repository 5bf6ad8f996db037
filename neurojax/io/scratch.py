"""Arrays of one shape, kept by number for as long as the process wants them."""

import shutil
import weakref
from contextlib import suppress
from tempfile import SpooledTemporaryFile, gettempdir
from threading import Lock

import numpy as np

MEMORY_BYTES = 2**25  # past this, the arrays move to a temporary file


class Scratch:
    """Its file has no name, so nothing is left behind, however the process ends."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        self._offsets: dict[int, int] = {}
        self._end, self._lock = 0, Lock()
        weakref.finalize(self, _close, self._file)

    def fill(self, number: int, out: np.ndarray) -> bool:
        """Copy an array into `out`, if it was kept."""
        with self._lock:
            if number not in self._offsets:
                return False
            self._file.seek(self._offsets[number])
            return self._file.readinto(out.data) == out.nbytes

    def keep(self, number: int, array: np.ndarray) -> None:
        """Unless that would take more of the disk than it leaves free."""
        with self._lock:
            end = self._end + array.nbytes
            if end > MEMORY_BYTES and end > shutil.disk_usage(gettempdir()).free:
                return
            try:
                self._file.seek(self._end)
                self._file.write(array.data)
                self._file.flush()
            except OSError:  # a quota; a failed write leaves the file in doubt
                self._offsets.clear()
                return
            self._offsets[number], self._end = self._end, end


def _close(file: SpooledTemporaryFile) -> None:
    with suppress(OSError):
        file.close()
