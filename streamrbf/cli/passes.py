"""What the commands that learn row by row share: skipping, checkpoints, signals and the report."""

import abc
import time
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from streamrbf.cli.matching import remember_spelling
from streamrbf.cli.models import announce_saved
from streamrbf.cli.signals import output_can_stall, wait_for_reader
from streamrbf.cli.source import Source
from streamrbf.cli.tables.rows import Row
from streamrbf.cli.tables.schema import Values
from streamrbf.cli.terminal import notice, row_count, working

MOST_SECONDS_UNSAVED = 60
ROWS_PER_UPDATE = 64


class Checkpoints(NamedTuple):
    """Where the model goes and how often, and how many rows an earlier run has read."""

    out: Path | None
    every: int
    skip: int


class Pass(abc.ABC):
    """One pass over a stream. However it ends, the model is saved as of its last whole row."""

    def __init__(self, source: Source, checkpoints: Checkpoints) -> None:
        self._model, _, self._schema, self._rows, self._shield = source
        self._checkpoints = checkpoints
        self._n_read = self._n_learned = self._n_bad = 0
        self._saved_at, self._can_save = time.monotonic(), bool(checkpoints.out)

    @abc.abstractmethod
    def _take(self, row: Row, x: Values, y: Values) -> None:
        """Answer, write and learn a sound row, and count it as read."""

    @abc.abstractmethod
    def _summarise(self, *, saved: bool, early: bool) -> None: ...

    def _begin(self) -> None:  # noqa: B027
        """Do what is due before the first row."""

    def _prepare_to_save(self) -> bool:
        """Return whether there is anything to save."""
        return self._model.n_rows > 0

    def process(self) -> None:
        ending: BaseException | None = None
        try:
            try:
                self._take_all()
            finally:
                self._shield.keep_up()  # Only one signal raises, so none interrupts the saving.
        except BaseException as error:
            ending = error
            raise
        finally:
            saved = self._save()
            if not isinstance(ending, BrokenPipeError):
                self._report(saved=saved, early=ending is not None)
        if self._checkpoints.out and not saved:
            lack = "has a target" if self._schema.targets else "was learned"
            raise ValueError(f"No row {lack}, so there is no model to save.")

    def _take_all(self) -> None:
        skip, can_stall = self._checkpoints.skip, output_can_stall()
        if (n_rows := sum(1 for _ in islice(self._rows, skip))) < skip:
            notice(
                f"--skip {skip} passes over the whole input, which has only {row_count(n_rows)}."
            )
        with self._shield:
            self._begin()
        with working("Streaming", beside_output=True) as report:
            for row in self._rows:
                if self._n_read < ROWS_PER_UPDATE or self._n_read % ROWS_PER_UPDATE == 0:
                    report(f"{self._n_read:,} rows")
                if can_stall:
                    wait_for_reader()
                with self._shield:
                    if values := self._schema.split(row):
                        self._take(row, *values)
                    else:
                        self._n_read, self._n_bad = self._n_read + 1, self._n_bad + 1

    def _count_learned(self) -> None:
        self._n_learned += 1
        is_overdue = time.monotonic() - self._saved_at >= MOST_SECONDS_UNSAVED
        if is_overdue or self._n_learned % self._checkpoints.every == 0:
            self._save()

    def _save(self) -> bool:
        """Return whether it saved. A model that has learned nothing never replaces a file."""
        self._saved_at, out = time.monotonic(), self._checkpoints.out
        if not (self._can_save and self._prepare_to_save()):
            return False
        remember_spelling(self._model, self._schema.reader)
        try:
            self._model.save(out)
        except OSError as error:
            self._can_save = False
            cause = f"{error.strerror or error}. The model was not saved; the file is as it was."
            raise OSError(error.errno, cause, str(out)) from error
        return True

    def _report(self, *, saved: bool, early: bool) -> None:
        out, _, skip = self._checkpoints
        skipped = f", skipped {self._n_bad:,} as bad" if self._n_bad else ""
        notice(f"Read {row_count(self._n_read)}, learned {self._n_learned:,}{skipped}.")
        self._summarise(saved=saved, early=early)
        if saved:
            announce_saved(self._model, out)
        if saved and early:
            notice(
                f"To go on, add --resume {out} "
                f"and, for the same input, --skip {skip + self._n_read}."
            )
