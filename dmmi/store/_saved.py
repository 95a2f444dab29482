"""Writing and reading a saved model, in a folder or a zip file and in any format so far."""

from typing import Any

from dmmi.store._codec import build, decode_nodes, encode
from dmmi.store._folder import Folder
from dmmi.store._group import FORMAT_VERSION, DamagedError
from dmmi.store._migrate import migrate
from dmmi.store._model_checks import too_new
from dmmi.store._model_folder import read_folder, write_folder
from dmmi.store._model_zip import read_zip, write_zip


def write_model(place: Folder, value: Any, overwrite: bool) -> None:
    write = write_zip if _is_zip(place) else write_folder
    write(place, encode(value), overwrite)


def read_model(place: Folder) -> Any:
    read = read_zip if _is_zip(place) else read_folder
    try:
        attributes, encoded = read(place)
    except DamagedError as error:
        raise ValueError(f"The model in {place} is damaged: {error}. Restore it from a copy.") from error
    try:
        return build(migrate(decode_nodes(encoded), attributes["format_version"], FORMAT_VERSION))
    except (KeyError, TypeError, ValueError) as error:
        raise too_new(place, attributes, f"holds something unknown ({error})") from error


def _is_zip(place: Folder) -> bool:
    """By its name, unless a folder has that name: dmmi once saved folders under any."""
    return place.has_suffix(".zip") and (place.is_file() or not place.exists())
