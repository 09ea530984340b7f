"""A store for the rows around each partition, which goes to disk once it is large."""

import pickle
import tempfile
import threading
import weakref
from typing import Any

#: As much as one partition of text takes.
_MEMORY_BYTES = 1 << 24


class Spill:
    """It reads back only what it was given, from a nameless temporary file."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.SpooledTemporaryFile(_MEMORY_BYTES), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __getstate__(self) -> dict[str, bytes]:
        with self._lock:
            self._file.seek(0)
            return {"content": self._file.read()}

    def __setstate__(self, state: dict[str, bytes]) -> None:
        Spill.__init__(self)
        self._file.write(state["content"])

    def put(self, value: Any) -> int:
        """Returns the key."""
        with self._lock:
            key = self._file.seek(0, 2)
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
        return key

    def get(self, key: int) -> Any:
        with self._lock:
            self._file.seek(key)
            return pickle.load(self._file)
