"""A saved model as one zip file, which a save replaces in one step."""

import zipfile
from typing import Any

from dmmi.store._codec import Encoded
from dmmi.store._folder import Folder
from dmmi.store._group import ARRAY_NAME, ROOT, read_attributes, read_group, write_zipped_group, zipped_files
from dmmi.store._model_checks import MODEL, check_format, check_overwrite


def write_zip(file: Folder, encoded: Encoded, overwrite: bool) -> None:
    if file.exists():
        _check_holds_only_a_model(file)
        check_overwrite(file, overwrite)
    file.write("", write_zipped_group(MODEL, encoded), durable=True, like="")


def _check_holds_only_a_model(file: Folder) -> None:
    with file.open("") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                names = archive.namelist()
                kind = read_attributes(archive.read(ROOT)).get("dmmi")
        except Exception:  # zipfile and zlib raise many kinds
            names = []
            kind = None
    if kind != MODEL:
        raise FileExistsError(
            f"{file} is a file that is not a dmmi model, or is too damaged to tell, so it is not replaced. "
            "Save to another path."
        )
    for name in names:
        if name != ROOT and not ARRAY_NAME.fullmatch(name.partition("/")[0]):
            raise FileExistsError(
                f"{file} holds {name!r} besides a dmmi model, so it is not replaced. Save to another path."
            )


def read_zip(file: Folder) -> tuple[dict[str, Any], Encoded]:
    """The group's attributes and its value."""
    try:
        data = file.read("")  # whole, since a save may replace it between two reads
    except FileNotFoundError:
        raise FileNotFoundError(f"There is no saved model at {file}.") from None
    if not data.startswith(b"PK"):
        raise ValueError(f"{file} is not a dmmi model: it is not a zip file.")
    read = zipped_files(data)
    try:
        attributes = read_attributes(read(ROOT))
    except KeyError:
        raise ValueError(f"{file} is not a dmmi model: it has no {ROOT} at its top.") from None
    check_format(file, attributes)
    return attributes, read_group(attributes, read)
