"""Saving a model as it learns a stream."""

import time
from pathlib import Path
from typing import Any

MOST_SECONDS_UNSAVED = 60


class Checkpoints:
    """Saves every so many rows, and on a slow stream at the first row after a minute."""

    def __init__(self, model: Any, path: Path | None, every: int) -> None:
        self.path = path
        self._model = model
        self._every = every
        self._n_unsaved = 0
        self._saved_at = time.monotonic()
        self._failed = False

    def count_row(self) -> None:
        self._n_unsaved += 1
        waited = time.monotonic() - self._saved_at
        if self._n_unsaved >= self._every or waited >= MOST_SECONDS_UNSAVED:
            self.save()

    def save(self) -> bool:
        """Return whether it saved. A model that has learned nothing never replaces a file."""
        self._n_unsaved = 0
        self._saved_at = time.monotonic()
        if self.path is None or self._failed or not self._model.n_rows:
            return False
        try:
            self._model.save(self.path)
        except OSError as error:
            self._failed = True
            cause = f"{error.strerror or error}. The model was not saved; the file is as it was."
            raise OSError(error.errno, cause, str(self.path)) from error
        return True
