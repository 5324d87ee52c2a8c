"""What one cell holds: nothing, a number, a date or text."""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-"})
MISSING_CLASS = MISSING - {"none", "-"}  # Those are usual names for a class.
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
_AMOUNT = re.compile(r"[-+−(<>]*[$€£¥]?\s?[-+−]?\d[\d.,\s]*[%$€£¥)-]?|[-+]?inf(inity)?", re.I)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"""(\w{{3,9}},?\s)?               # a weekday
    ( \d{{1,4}}([-/.])\d\d?\3\d{{1,4}}  # 2024-03-01, 1.3.2024
    | \d{{4}}[-/]\d\d$                  # 2024-03
    | \d\d?[-.\s]+{_MONTH}[-,\s]+\d\d   # 1 March 2024
    | {_MONTH}[-\s]\d\d?                # March 1, 2024
    | \d\d?:\d\d                        # 14:30
    )""",
    re.I | re.X,
)


class Missing(str):
    """A cell that holds the user's own mark for a missing value. It is still copied as it is."""


class Seconds(float):
    """A duration from a file that stores them as such."""


def as_text(cell: object) -> str:
    """Spell a cell of any format as a CSV file would."""
    if isinstance(cell, dict | list):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return "" if cell is None else str(cell)


def as_category(cell: object, missing: frozenset[str] = MISSING) -> str | None:
    """Return the cell's text, with spaces and accents as the models compare them, or None."""
    is_whole = isinstance(cell, float) and cell.is_integer()  # The models spell 1.0 as 1.
    text = " ".join((f"{cell:.0f}" if is_whole else as_text(cell)).split())
    is_missing = isinstance(cell, Missing) or text.casefold() in missing
    return None if is_missing else unicodedata.normalize("NFC", text)


def is_meant_as_number(text: str) -> bool:
    """Count amounts such as $5 or 5% too, so that they are refused rather than taken as text."""
    return bool(readings(text) or _AMOUNT.fullmatch(text)) and not DATE.match(text)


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
    return "correct it, name it in --missing, delete a row that is not data, or use --categorical"


class Numbers:
    """Reads the numbers of one table, which all share a decimal mark.

    Unless it is given, the mark is settled by the first cells that fit only one. `1,234` fits
    both. So does `1.234`, but it is in doubt only between semicolons, where commas are the custom.
    """

    def __init__(self, mark: str | None, missing: Iterable[str], *, semicolons: bool) -> None:
        self.mark = mark
        found = filter(None, map(readings, missing))  # So -999 also marks -999.00.
        self._missing = {float(plain.get(mark or ".") or min(plain.values())) for plain in found}
        self._semicolons = semicolons

    def settle(self, cells: Iterable[object]) -> None:
        if self.mark is None:
            votes = Counter(self._mark_of(cell.strip()) for cell in cells if type(cell) is str)
            if votes["."] or votes[","]:
                self.mark = "," if votes[","] > votes["."] else "."

    def read(self, cell: object) -> float | None:
        """Return the cell's finite number, or None if it is missing."""
        number = self._number(cell)
        return None if number in self._missing else number

    def _number(self, cell: object) -> float | None:
        if isinstance(cell, float) and math.isfinite(cell):
            return cell
        if type(cell) is str and self.mark == "." and "_" not in cell:
            try:  # Nearly every cell ends here, several times sooner than through the patterns.
                if math.isfinite(number := float(cell)):
                    return number
            except ValueError:
                pass
        text = as_category(cell)
        if text is None:
            return None
        number = float(text if isinstance(cell, Decimal) or type(cell) is int else self.plain(text))
        if not math.isfinite(number):
            raise ValueError(f"{text[:40]!r} is too large")
        return number

    def plain(self, text: str) -> str:
        """Spell a number with a decimal point and no thousands separators."""
        if self.mark is None:
            self.mark = self._mark_of(text)
        found = readings(text)
        if not found:
            raise ValueError(f"{text[:40]!r} is not a plain, finite number; {_remedy(text)}")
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
