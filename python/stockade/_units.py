"""The common spellings of sizes and durations. For any other these return None, and the call goes
to the program, which knows them all and explains a mistake."""

from __future__ import annotations

import re

_LARGEST = (1 << 63) - 1
_SIZE = re.compile(r"([0-9]{1,19})(?:([KMGTP])i?)?B?", re.IGNORECASE | re.ASCII)
_DURATION = re.compile(
    r"(?:(\d{1,9})d)?(?:(\d{1,9})h)?(?:(\d{1,9})m)?(?:(\d{1,12})s)?(?:(\d{1,15})ms)?", re.ASCII
)
_DURATION_UNITS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


def number(value: object, least: int = 0) -> int | None:
    return value if type(value) is int and least <= value <= _LARGEST else None


def size_bytes(value: object) -> int | None:
    if isinstance(value, str) and (found := _SIZE.fullmatch(value)):
        value = int(found[1]) << 10 * " KMGTP".index((found[2] or " ").upper())
    return number(value)


def duration_ms(text: str) -> int | None:
    found = _DURATION.fullmatch(text + "s" if text.isdigit() else text)
    if not text or not found:
        return None
    terms = zip(found.groups("0"), _DURATION_UNITS.values(), strict=True)
    total = sum(int(count) * scale for count, scale in terms)
    return total if total * 1000 <= _LARGEST else None


def duration_text(milliseconds: int) -> str:
    """As the program writes it. What is left after the minutes is one term, such as 1500ms."""
    text = ""
    for unit, scale in _DURATION_UNITS.items():
        if milliseconds >= scale and not (unit == "s" and milliseconds % scale):
            text += f"{milliseconds // scale}{unit}"
            milliseconds %= scale
    return text or "0s"
