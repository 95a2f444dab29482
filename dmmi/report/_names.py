"""Names and numbers as reports write them."""

import re
import sys
from collections.abc import Sequence
from typing import Any


def index_names(n_indices: int) -> list[str]:
    return [f"index_{index}" for index in range(n_indices)]


def shorten(text: str, width: int) -> str:
    """One line of at most `width` characters. The middle goes, since long names often differ at an end."""
    text = " ".join(text.split())
    if len(text) <= width:
        return text
    return f"{text[: width // 2]}…{text[len(text) - (width - 1) // 2 :]}"


def printable(text: str) -> str:
    """Text that standard output can encode. Other characters become plainer ones, or escapes."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for symbol, plainer in ("×", "x"), ("…", "..."):
        if not symbol.encode(encoding, "ignore"):
            text = text.replace(symbol, plainer)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def number(value: float, digits: int = 4) -> str:
    """At least this many significant digits, with no exponent for amounts such as prices."""
    is_amount = max(1e4, 10.0 ** (digits - 1)) <= abs(value) < 1e10
    return f"{value:,.0f}" if is_amount else f"{value:.{digits}g}"


def with_units(name: str, units: str | None) -> str:
    return f"{name} [{units}]" if units else name


def signed(value: float, digits: int = 4) -> str:
    return ("+" if value >= 0 else "−") + number(abs(value), digits)


def percent(share: float) -> str:
    return "<1%" if share < 0.01 else f"{share:.0%}"


def listing(names: Sequence[Any], where: str = "summary()") -> str:
    more = f" and {len(names) - 8:,} more in {where}" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + more if names else "none"


def is_latitude(name: str) -> bool:
    return bool({"lat", "latitude"} & set(re.split(r"[\W_]+", name.casefold())))
