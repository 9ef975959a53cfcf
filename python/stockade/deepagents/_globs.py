"""Globs as tuples of components, in the syntax that deepagents and stockade both read.

The two mean different things by one glob. To deepagents it matches a path alone, and a wildcard
skips a leading dot. To stockade it also matches all that is below, and dots are nothing special.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from wcmatch import fnmatch

Glob = tuple[str, ...]
DEEP = "**"

_TOKEN = re.compile(r"\\.|\*+|\[[!^]?(?:\w-\w|[\w.])+-?\]|.", re.DOTALL)
_SPECIAL = frozenset("*?[]{}\\")


def _is_wild(token: str) -> bool:
    return token[0] in "*?["


def _canonical(token: str) -> str:
    if token in {"[", "\\"} or (
        token[0] == "[" and any(low > high for low, high in re.findall(r"(\w)-(\w)", token))
    ):
        raise ValueError(r"only sets such as [a-z_] or [!0-9] are; \[ and \\ are the characters")
    if _is_wild(token):
        return "*" if token[0] == "*" else token
    return "\\" + token[-1] if token[-1] in _SPECIAL else token[-1]


def parse(pattern: str) -> Glob:
    """One absolute pattern whose braces have been expanded. A final `**` becomes `*/**`."""
    glob: list[str] = []
    for text in filter(None, pattern.split("/")):
        name = DEEP if text == DEEP else "".join(map(_canonical, _TOKEN.findall(text)))
        if name in {".", ".."}:
            raise ValueError(f"no path has the component {name!r}")
        if name != DEEP or glob[-1:] != [DEEP]:
            glob.append(name)
    return (*glob[:-1], "*", DEEP) if glob[-1:] == [DEEP] else tuple(glob)


def is_literal(name: str) -> bool:
    return not any(map(_is_wild, _TOKEN.findall(name)))


def is_dotted(name: str) -> bool:
    """To deepagents, such a component matches only dot-files, and any other matches none."""
    return name.startswith(".")


def unescape(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL)


def _matches(pattern: str, name: str) -> bool:
    return fnmatch.fnmatch(name, pattern, flags=fnmatch.DOTMATCH)


def _name_covers(wide: str, narrow: str) -> bool:
    if wide in {"*", narrow}:
        return True
    if is_literal(narrow):
        return _matches(wide, unescape(narrow))
    # Here only a star can match one of narrow's wildcards, and it matches what that stands for.
    plain = not re.search(r"[?\[\\]", wide) and not re.search(r"[\[\\]", narrow)
    return plain and _matches(wide, narrow)


@lru_cache(maxsize=4096)
def covers(wide: Glob, narrow: Glob) -> bool:
    """Whether, to stockade, `wide` is sure to match all that `narrow` does."""
    if not wide:
        return True
    if wide[0] == DEEP:
        return covers(wide[1:], narrow) or (bool(narrow) and covers(wide, narrow[1:]))
    if not narrow:
        return False
    if narrow[0] == DEEP:
        return wide[0] == "*" and covers(wide, narrow[1:]) and covers(wide[1:], narrow)
    return _name_covers(wide[0], narrow[0]) and covers(wide[1:], narrow[1:])


class GlobIndex:
    """Globs, each filed under a plain start or end of one of its components.

    Whatever a glob covers has a component with that start or end, so few have to be tried.
    """

    def __init__(self) -> None:
        self._filed: dict[tuple[str, str], list[Glob]] = {}

    def add(self, glob: Glob) -> None:
        runs = [re.split(r"[*?\[\]{}\\]", name) for name in glob]
        keys = [key for run in runs for key in ((run[0], ""), ("", run[-1])) if any(key)]
        rarest = min(keys, key=lambda key: len(self._filed.get(key, ())), default=("", ""))
        self._filed.setdefault(rarest, []).append(glob)

    def covers(self, narrow: Glob) -> bool:
        keys = {("", "")}
        for name in map(unescape, narrow):
            for at in range(len(name)):
                keys |= {(name[: at + 1], ""), ("", name[at:])}
        return any(covers(wide, narrow) for key in keys for wide in self._filed.get(key, ()))


def _clash(left: list[str], right: list[str]) -> bool:
    for one, other in zip(left, right, strict=False):
        if _is_wild(one) or _is_wild(other):
            return False
        if one != other:
            return True
    return False


def _meet(left: str, right: str) -> str | None:
    """A component that matches at least the names which both do, or None if there are none."""
    if left != right and _SPECIAL.isdisjoint(left + right):
        return None
    for wide, narrow in (left, right), (right, left):
        if _name_covers(wide, narrow):
            return narrow
    ours, theirs = _TOKEN.findall(left), _TOKEN.findall(right)
    clash = _clash(ours, theirs) or _clash(ours[::-1], theirs[::-1])
    return None if clash or is_literal(left) or is_literal(right) else right


def _steps(allow: Glob, deny: Glob) -> Iterator[tuple[Glob, Glob, Glob, bool]]:
    """Each way on: the path that it takes, the rest of both globs, and whether it passes a dot
    that, to deepagents, `allow` skips."""
    ours, theirs = allow[0], deny[0]
    if ours == theirs == DEEP:
        yield (DEEP,), allow, deny[1:], False
        if allow[1:]:
            yield (DEEP,), allow[1:], deny, False
    elif ours == DEEP:
        yield (theirs,), allow, deny[1:], is_dotted(theirs)
        if allow[1:]:
            yield (), allow[1:], deny, False
    elif theirs == DEEP:
        yield (), allow, deny[1:], False
        if not is_dotted(ours):
            yield (ours,), allow[1:], deny, False
    elif (is_dotted(theirs) or not is_dotted(ours)) and (both := _meet(ours, theirs)):
        yield (both,), allow[1:], deny[1:], is_dotted(theirs) and not is_dotted(ours)


def excess(allow: Glob, deny: Glob, passed_dot: bool = False) -> Iterator[Glob]:
    """Globs for the paths that deepagents matches with `deny`, and only stockade with `allow`."""
    if not deny:
        if passed_dot and allow in {(), (DEEP,)}:
            yield ()
    elif not allow:  # the rest is below what `allow` names
        yield ("*",) if deny == (DEEP,) and not passed_dot else deny
    else:
        for taken, allow_rest, deny_rest, dot in _steps(allow, deny):
            for rest in excess(allow_rest, deny_rest, passed_dot or dot):
                yield taken + (rest[1:] if taken == rest[:1] == (DEEP,) else rest)
