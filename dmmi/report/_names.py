"""What reports call features, terms and indices."""

from collections.abc import Iterable, Sequence

from dmmi.data import Schema


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, with underscores after any that is taken already."""
    seen, result = set(taken), []
    for name in names:
        while name in seen:
            name += "_"
        seen.add(name)
        result.append(name)
    return result


def feature_names(schema: Schema) -> list[str]:
    return distinct(str(label) if schema.named else f"x{label}" for label in schema.labels)


def term_names(schema: Schema, terms: Sequence[Sequence[int]]) -> list[str]:
    """A distinct name for each term, such as "age" or "age × sex"."""
    names = feature_names(schema)
    return distinct(" × ".join(names[feature] for feature in term) for term in terms)


def index_names(n_indices: int) -> list[str]:
    return [f"index_{index}" for index in range(n_indices)]


def shorten(text: str, width: int) -> str:
    """One line of at most `width` characters. The middle goes, since long names often differ at an end."""
    text = " ".join(text.split())
    if len(text) <= width:
        return text
    return f"{text[: width // 2]}…{text[len(text) - (width - 1) // 2 :]}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def number(value: float, digits: int = 4) -> str:
    """At least this many significant digits, with no exponent for amounts such as prices."""
    is_amount = max(1e4, 10.0 ** (digits - 1)) <= abs(value) < 1e10
    return f"{value:,.0f}" if is_amount else f"{value:.{digits}g}"


def with_units(name: str, units: str | None) -> str:
    return f"{name} [{units}]" if units else name


def listing(names: list[str]) -> str:
    more = f" and {len(names) - 8:,} more in summary()" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + more if names else "none"
