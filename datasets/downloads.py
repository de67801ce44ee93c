"""Find a benchmark's file in the data home, downloading it once if it is not there."""

import functools
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pooch
from scipy.io.matlab import MatReadError

type Folder = str | os.PathLike[str] | None
type Parser = Callable[[Path], pd.DataFrame]

_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, MatReadError),
    *(EOFError, LookupError, OSError, TypeError, ValueError),
)


@dataclass(frozen=True)
class Download:
    """A publisher's file.

    Attributes
    ----------
    name
        Its path inside the data home.
    url, sha256
        Where it is published, and its checksum if one is known.
    rows
        How many rows it parses to. This also vouches for a copy placed by hand.
    """

    name: str
    url: str
    sha256: str | None
    rows: int


def get_data_home(data_home: Folder = None) -> Path:
    """The folder for downloads: `data_home`, else `$BAYES_TRANSFER_DATA`, else the user's cache."""
    folder = data_home or os.environ.get("BAYES_TRANSFER_DATA") or pooch.os_cache("bayes-transfer")
    return Path(folder).expanduser()


def fetch(download: Download, parse: Parser, data_home: Folder) -> pd.DataFrame:
    """The file's table. A file already in the data home is used as it is, and never replaced."""
    path = get_data_home(data_home) / download.name
    if not path.exists():
        _retrieve(download, path)
    return parsed(path, parse, download.rows)


def parsed(path: Path, parse: Parser, rows: int) -> pd.DataFrame:
    """Parse a file once per process, and refuse it unless it has `rows` rows."""
    status = path.stat()
    try:
        table = _parse_once(path, parse, status.st_mtime_ns, status.st_size)
        if len(table) != rows:
            raise ValueError(f"it has {len(table):,} rows, not {rows:,}")
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(
            f"{path} is damaged or is another file ({cause}). Delete or replace it."
        ) from error
    return table.copy()


@functools.lru_cache(maxsize=8)
def _parse_once(path: Path, parse: Parser, *version: int) -> pd.DataFrame:
    return parse(path)


def _retrieve(download: Download, path: Path) -> None:
    try:
        pooch.retrieve(download.url, download.sha256, fname=path.name, path=path.parent)
    except (OSError, ValueError) as error:
        raise OSError(
            f"Could not download {download.url}. Get that file some other way and save it as "
            f"{path}. The cause: {error}"
        ) from error
