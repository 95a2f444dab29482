"""What results, reports and exports call features and terms."""

from collections.abc import Iterable, Sequence

from dmmi.data._schema import Schema


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, with underscores after any that is taken already."""
    seen = set(taken)
    result = []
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
