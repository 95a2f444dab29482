"""OR-Tools and cvxpy have no wheels for some Pythons, so only the parts that use them depend on them."""

from importlib.util import find_spec


def is_installed(package: str) -> bool:
    return find_spec(package) is not None


def require(package: str, purpose: str, alternative: str) -> None:
    """Raise an error that names what needs a missing package, and what works without it."""
    if not is_installed(package):
        raise ModuleNotFoundError(
            f"{purpose} needs {package}, which is not installed. "
            f"Run `pip install {package}`, or {alternative}.",
            name=package,
        )
