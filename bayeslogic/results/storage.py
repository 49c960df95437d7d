"""Results as netCDF files, which ArviZ opens too. Nothing in a file is ever run."""

import io
import json
import os
import re
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import numpy as np
import xarray as xr

from bayeslogic import interrupts
from bayeslogic.errors import DataError, InputError
from bayeslogic.writing import write_whole

type Groups = dict[str, xr.Dataset]
type Record = dict[str, Any]

FORMAT_VERSION = 1
_LIBRARIES = ("bayeslogic", "pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy", "xarray")
# What netCDF cannot have in a name, and the sign that escapes it.
_UNSAFE = re.compile(r"[/%\x00-\x1f]|^[. ]| $")


class Saveable:
    """A result that a file can hold, as a JSON record and named groups of arrays."""

    @interrupts.guarded()
    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a netCDF file, which ``load`` and ArviZ open: the whole file, or none of it."""
        target = Path(path).expanduser().resolve()
        _check_target(target, overwrite)
        content = encoded(self)
        _check_target(target, overwrite)
        try:
            write_whole({target: content})
        except OSError as error:
            raise InputError(
                f"Cannot write {target}: {error.strerror or error}. Nothing was changed. Choose a "
                "folder that exists, can be written and has room."
            ) from error

    def pack(self, groups: Groups) -> Record:
        """The record. The arrays are added to ``groups``."""
        raise NotImplementedError

    @classmethod
    def unpack(cls, record: Record, groups: Groups) -> Self:
        """The inverse of ``pack``."""
        raise NotImplementedError


def fields_of(holder: object, names: Iterable[str] | None = None) -> Record:
    """The named attributes, or all of them, for a record."""
    values = {name: getattr(holder, name) for name in names or vars(holder)}
    return {name: dict(v) if isinstance(v, Mapping) else v for name, v in values.items()}


@interrupts.held
def encoded(result: Saveable) -> bytes:
    """The content of a result's file. It is made in memory, as HDF5 crashes when a write fails."""
    groups: Groups = {}
    record = {"type": type(result).__name__, **result.pack(groups)}
    attrs = {
        "bayeslogic_format": FORMAT_VERSION,
        "bayeslogic_result": json.dumps(record, default=_plain),
        "library_versions": json.dumps({name: version(name) for name in _LIBRARIES}),
    }
    file = io.BytesIO()
    xr.Dataset(attrs=attrs).to_netcdf(file, engine="h5netcdf")
    # Group by group: a DataTree writes coordinates last, in a time quadratic in the variables.
    for name, group in groups.items():
        interrupts.check()
        safe = _renamed(group, _escape)
        file.seek(0)
        safe.to_netcdf(file, "a", group=name, engine="h5netcdf", encoding=_encoding(safe))
    return file.getvalue()


def decoded(source: Path) -> tuple[Record, Groups]:
    """The record and the groups in a result's file."""
    with xr.open_datatree(source, engine="h5netcdf", phony_dims="sort") as tree:
        _check_format(source, tree.attrs.get("bayeslogic_format"))
        groups = {
            name.lstrip("/"): _renamed(group.load().drop_encoding(), unquote)
            for name, group in tree.to_dict().items()
        }
        return json.loads(tree.attrs["bayeslogic_result"]), groups


def _check_target(target: Path, overwrite: bool) -> None:
    if target.is_dir():
        raise InputError(f"{target} is a folder. Name a file, such as {target / 'fit.nc'}.")
    if target.exists() and not overwrite:
        raise InputError(f"{target} exists already. Choose another name, or pass overwrite=True.")


def _check_format(source: Path, found: int | None) -> None:
    if found is None:
        raise DataError(
            f"{source} was not written by bayeslogic's save(). If it holds other draws, open it "
            "with arviz.from_netcdf."
        )
    if found > FORMAT_VERSION:
        raise DataError(
            f"{source} has format version {found}, but this bayeslogic reads only up to "
            f"{FORMAT_VERSION}. Upgrade bayeslogic."
        )


def _encoding(group: xr.Dataset) -> dict[Any, Any]:
    """Compression, and checksums so that a damaged number is refused and not believed."""
    return {
        name: {"zlib": True, "complevel": 1, "fletcher32": True}
        for name, array in group.variables.items()
        if array.ndim and array.size and array.dtype.kind in "biuf"
    }


def _escape(name: str) -> str:
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name)


def _renamed(group: xr.Dataset, change: Any) -> xr.Dataset:
    names = {str(name): change(str(name)) for name in (*group.variables, *group.dims)}
    return group.rename({old: new for old, new in names.items() if old != new})


def _plain(value: object) -> object:
    is_number = isinstance(value, np.number | np.bool_) and not isinstance(value, np.timedelta64)
    return np.asarray(value).item() if is_number else str(value)
