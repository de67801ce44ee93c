"""A fitted model as one zip file of JSON and NumPy arrays. Reading it runs no code from it."""

import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from bayes_transfer.estimators.serialising import decode, encode

FORMAT, FORMAT_VERSION = "bayes-transfer", 2
MAX_UNPACKED_BYTES = 16 * 10**9
MAX_JSON_BYTES = 10**9
_INDEX = "model.json"
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, AttributeError,
    RecursionError, MemoryError,
)  # fmt: skip


class ModelFileError(ValueError):
    """A file that cannot be opened as a model."""


def save(
    path: str | os.PathLike[str], model: str, options: Mapping[str, Any], state: Mapping[str, Any]
) -> None:
    """Write beside `path` and then rename, so that a failure leaves the old file whole."""
    arrays: list[np.ndarray] = []
    index = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": version("bayes-transfer"),
        "model": model,
        "options": encode(dict(options), arrays),
        "state": encode(dict(state), arrays),
    }
    final = Path(path).resolve()
    if not final.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {final.parent}.")
    draft = final.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(_INDEX, json.dumps(index), zipfile.ZIP_DEFLATED)
                for number, array in enumerate(arrays):
                    with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
                _require_modest_size(archive, path)
            file.flush()
            os.fsync(file.fileno())
        if final.exists():
            draft.chmod(final.stat().st_mode)
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], classes: Mapping[str, Any]) -> Any:
    """The estimator in a file, which must be one of `classes`."""
    try:
        with zipfile.ZipFile(path) as archive:
            _require_modest_size(archive, path)
            index = json.loads(archive.read(_INDEX))
            _require_known(index, classes, path)

            def array(number: int) -> np.ndarray:
                with archive.open(f"{number}.npy") as member:
                    return np.lib.format.read_array(member, allow_pickle=False)

            estimator = classes[index["model"]](**decode(index["options"], array))
            vars(estimator).update(decode(index["state"], array))
            return estimator
    except ModelFileError:
        raise
    except _DAMAGE as error:
        raise ModelFileError(
            f"{path} is not a bayes-transfer model, or is damaged or incomplete ({error})."
        ) from error


def _require_modest_size(archive: zipfile.ZipFile, path: Any) -> None:
    size = sum(member.file_size for member in archive.infolist())
    if size > MAX_UNPACKED_BYTES or archive.getinfo(_INDEX).file_size > MAX_JSON_BYTES:
        raise ModelFileError(
            f"{path} unpacks to {size / 1e9:,.1f} GB. "
            f"The limit is {MAX_UNPACKED_BYTES / 1e9:.0f} GB, "
            f"{MAX_JSON_BYTES / 1e9:.0f} GB of it names and settings; fit with fewer draws."
        )


def _require_known(index: Mapping[str, Any], classes: Mapping[str, Any], path: Any) -> None:
    if index["format"] != FORMAT:
        raise ModelFileError(f"{path} is not a bayes-transfer model.")
    if index["format_version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {index['format_version']}, newer than the "
            f"{FORMAT_VERSION} that this release reads. Upgrade bayes-transfer."
        )
    if index["model"] not in classes:
        raise ModelFileError(
            f"{path} holds a {index['model']}, which is not in this release's catalogue. "
            "Upgrade bayes-transfer."
        )
