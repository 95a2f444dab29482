"""What is checked of a saved model, in a folder or in a zip file."""

from typing import Any

from dmmi._version import __version__
from dmmi.store._folder import Folder
from dmmi.store._group import FORMAT_VERSION, DamagedError

MODEL = "model"


def check_overwrite(place: Folder, overwrite: bool) -> None:
    if not overwrite:
        raise FileExistsError(f"{place} already holds a dmmi model. Pass overwrite=True to replace it.")


def check_format(place: Folder, attributes: dict[str, Any]) -> None:
    if attributes.get("dmmi") != MODEL:
        raise ValueError(f"{place} is not a dmmi model: it is some other Zarr store.")
    version = attributes.get("format_version")
    if type(version) is not int or version < 1:
        raise DamagedError(f"its format_version is {version!r}")
    if version > FORMAT_VERSION:
        raise too_new(place, attributes, f"has format_version {version}, newer than {FORMAT_VERSION}")


def too_new(place: Folder, attributes: dict[str, Any], why: str) -> ValueError:
    return ValueError(
        f"The model in {place} {why}. It was saved by dmmi {attributes.get('dmmi_version')} "
        f"and this is dmmi {__version__}: upgrade dmmi to load it."
    )
