"""The text of a cell, and the number that it spells."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-"})
BOOLEANS = {"false": "0", "true": "1"}

_SPACERS = " '’\u00a0\u202f"
_SIGNS_TO_ASCII = str.maketrans("−－＋．，", "--+.,")  # typographic and full-width
_SPELLINGS = {
    mark: (
        re.compile(
            rf"[-+]?(([1-9]\d{{0,2}}([{group}{_SPACERS}]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)"
            r"([eE][-+]?\d+)?"
        ),
        str.maketrans(mark, ".", group + _SPACERS),
    )
    for mark, group in (".,", ",.")
}


class Seconds(float):
    """A duration from a file that stores them as such."""


def as_text(cell: object) -> str:
    """Spell a cell of any format as a CSV file would."""
    if isinstance(cell, dict | list):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return "" if cell is None else str(cell)


def as_category(cell: object, missing: Container[str] = MISSING) -> str | None:
    """Return the cell's text, with spaces and accents as the models compare them, or None."""
    is_whole = isinstance(cell, float) and cell.is_integer()  # The models spell 1.0 as 1.
    text = " ".join((f"{cell:.0f}" if is_whole else as_text(cell)).split())
    return (
        None if cell != cell or text.casefold() in missing else unicodedata.normalize("NFC", text)
    )


def readings(text: str) -> dict[str, str]:
    """Return the plain spelling of `text` under each decimal mark that makes it a number."""
    text = BOOLEANS.get(text.casefold(), text).translate(_SIGNS_TO_ASCII)
    return {
        mark: text.translate(to_plain)
        for mark, (pattern, to_plain) in _SPELLINGS.items()
        if pattern.fullmatch(text)
    }


def _remedy(text: str) -> str:
    if re.fullmatch(r"\(.*\d.*\)|.*\d-", text):
        return "write a negative one with a leading minus sign"
    if re.fullmatch(r"[-+]?[$€£¥].*\d|[-+]?\d[\d., ]*[%$€£¥]", text):
        return "remove its unit, or leave the column out with --ignore"
    return "correct it, name it in --missing, or pass over such rows with --on-bad-row skip"


class Numbers:
    """Reads the numbers of one table, which all share a decimal mark.

    Unless it is given, the mark is settled by the first cells that fit only one. `1,234` fits
    both. So does `1.234`, but it is in doubt only between semicolons, where commas are the custom.
    """

    def __init__(self, mark: str | None, usual: str | None, *, semicolons: bool) -> None:
        self.mark, self._usual, self._semicolons = mark, usual, semicolons

    def settle(self, cells: Iterable[object]) -> None:
        if self.mark is None:
            votes = Counter(self._mark_of(cell.strip()) for cell in cells if type(cell) is str)
            if votes["."] or votes[","]:
                self.mark = "," if votes[","] > votes["."] else "."

    def plain(self, text: str) -> str:
        """Spell a number with a decimal point and no thousands separators."""
        self.mark = self.mark or self._mark_of(text)
        found = readings(text)
        if not found:
            raise ValueError(f"{text[:40]!r} is not a plain, finite number; {_remedy(text)}")
        self.mark = self.mark or (self._usual if found["."] != found[","] else None)
        if self.mark is None and found["."] != found[","]:
            raise ValueError(
                f"{text!r} is {found['.']} or {found[',']}; "
                "choose with --decimal point or --decimal comma"
            )
        if (self.mark or ".") not in found:
            mark = "comma" if self.mark == "," else "point"
            raise ValueError(f"{text!r} is not a number with a decimal {mark} (see --decimal)")
        return found[self.mark or "."]

    def _mark_of(self, text: str) -> str | None:
        found = readings(text)
        if len(found) == 1:
            return next(iter(found))
        return "." if found and "." in text and not self._semicolons else None
