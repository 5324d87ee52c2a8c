"""Splits text in any script into words."""

from __future__ import annotations

import functools
import re
import unicodedata

# Scripts with no spaces between words: Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han.
# Hangul has spaces, but joins its particles to the word.
_UNSPACED = re.compile(
    "([\u0e00-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff]+)"
)
_MOST_PARTS = 3  # of one word


@functools.lru_cache(4096)
def _spaced(character: str) -> str:
    """Symbols and emoji are words of their own. Marks and joiners belong to their letters."""
    kind = unicodedata.category(character)
    if kind in ("Sc", "So") or character in "!?%":
        return f" {character} "
    return character if kind[0] in "LMN" or character in "\u200c\u200d" else " "


_spaced_match = functools.partial(re.compile(r"[^\w ]").sub, lambda match: _spaced(match[0]))


def has_several(text: str) -> bool:
    """A name such as "part-time" is one word, but an address on the web has several."""
    return len(text.split(maxsplit=1)) > 1 or len(split(text)) > _MOST_PARTS


def split(text: str) -> list[str]:
    """The distinct words, in lower case. Without spaces, each character and each two in a row."""
    spaced = _spaced_match(unicodedata.normalize("NFKC", text).casefold())
    if spaced.isascii():
        return list(dict.fromkeys(spaced.split()))
    pieces = _UNSPACED.split(spaced)
    words = " ".join(pieces[::2]).split()
    for run in pieces[1::2]:
        words += [*run, *map(str.__add__, run, run[1:])]
    return list(dict.fromkeys(words))
