"""The names that a query reads and gives, within what each database can tell apart."""

from typing import Any

from dmmi._parameters import refuse
from dmmi.export._plan import Plan
from dmmi.export._sql.dialects import Dialect


def checked_text(text: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}. Remove it, or use to_onnx.")
    return text


def check_columns(plan: Plan, dialect: Dialect) -> None:
    """Refuse features that the database cannot hold."""
    seen: dict[str, str] = {}
    names = plan.names
    for position in plan.used_features:
        name = names[position]
        feature = plan.schema.features[position]
        if feature.calendar:
            raise ValueError(
                f"The feature {name!r} has dates on the {feature.calendar} calendar, which SQL lacks. "
                "Use to_onnx or to_tables."
            )
        if any(isinstance(level, tuple) for level in feature.levels):
            raise ValueError(f"The levels of {name!r} are tuples, which SQL lacks. Use text.")
        if (twin := seen.setdefault(_identity(name, dialect), name)) != name:
            raise ValueError(
                f"The features {twin!r} and {name!r} are one column in {dialect.name}, which "
                f"{_blindness(dialect)}. Rename one and fit again."
            )


def result_names(plan: Plan, dialect: Dialect, name: Any) -> list[str]:
    """A name for each result. The user's own are kept or refused, and those made here are made distinct."""
    inputs = plan.names if plan.offset_name is None else [*plan.names, plan.offset_name]
    taken = {_identity(column, dialect) for column in inputs}
    if plan.classes and (name is None or (isinstance(name, str) and name)):
        return [_claim(f"{name or 'probability'}_{label}", dialect, taken) for label in plan.classes]
    if name is None:
        return [_claim("prediction", dialect, taken)]
    names = list(name) if isinstance(name, list | tuple) else [name]
    if len(names) != (len(plan.classes) or 1) or not all(isinstance(one, str) and one for one in names):
        each = f", or a list of {len(plan.classes)}, one for each class" if plan.classes else ""
        raise refuse("name", name, f'a name such as "score"{each}')
    for one in names:
        if _claim(one, dialect, taken) != one:
            raise ValueError(
                f"name {one!r} is already that of a feature, the offset or another result, or is too long. "
                f"Choose another: {dialect.name} {_blindness(dialect)}."
            )
    return names


def _claim(name: str, dialect: Dialect, taken: set[str]) -> str:
    """The name as the database keeps it, with an ending if that is taken."""
    claimed = _cut(checked_text(name), dialect)
    tries = 0
    while _identity(claimed, dialect) in taken:
        tries += 1
        ending = f"_{tries + 1}"
        claimed = _cut(name, dialect, len(ending)) + ending
    taken.add(_identity(claimed, dialect))
    return claimed


def _cut(name: str, dialect: Dialect, room: int = 0) -> str:
    if dialect.longest_name is None:
        return name
    return name.encode()[: dialect.longest_name - room].decode(errors="ignore")


def _identity(name: str, dialect: Dialect) -> str:
    """The same for names that are one column. Only the case of ASCII letters is ignored."""
    return name.encode().lower().decode() if dialect.ignores_case else _cut(name, dialect)


def _blindness(dialect: Dialect) -> str:
    return "ignores case" if dialect.ignores_case else f"keeps only {dialect.longest_name} bytes of a name"
