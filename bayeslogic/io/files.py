"""Finding a file, and the optional library that reads it."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from bayeslogic.errors import BayesLogicError, DataError, TooLargeError, unknown_name

type PathLike = str | os.PathLike[str]

MOST_HELD = 250_000_000


def local_file(path: PathLike) -> Path:
    """``path``, if it is a file on this computer with something in it."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(
            f"A reader takes the path of a file, but got a {type(path).__name__}. "
            "Pass arrays to Events, Counts or Measurements."
        )
    if "://" in str(path):
        raise DataError(f"Only local files are read. Download {path} first.")
    file = Path(os.path.expanduser(path))
    with reading(file):
        if not file.exists():
            raise DataError(f"There is no file {file.absolute()}. Check the path.")
        if not file.is_file():
            raise DataError(f"{file} is a folder or a stream. Name a file.")
        if not file.stat().st_size:
            raise DataError(f"{file} is empty. Export or copy it again.")
    return file


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a library's complaint about a file, whatever its class, into a refusal."""
    try:
        yield
    except BayesLogicError:
        raise
    except MemoryError:
        raise TooLargeError(
            f"The memory ran out while {path.name} was read. Narrow range= or where=, or stream "
            "events by giving their file in a list."
        ) from None
    except Exception as error:
        reason = " ".join(str(error).split())[:300].rstrip(".")
        raise DataError(
            f"Cannot read {path}: {reason}. Check that it is complete, and not damaged."
        ) from error


def check_held(path: Path, numbers: float, way_out: str) -> None:
    """Refuse to hold too many numbers, which even a small file can unpack to."""
    if numbers > MOST_HELD:
        raise TooLargeError(
            f"At most {MOST_HELD:,} numbers of a file are held in memory, but {path.name} has "
            f"more. {way_out}"
        )


def optional_library(module: str, extra: str, path: Path) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise DataError(
            f"Reading {path.name} needs the extra {extra!r}. In a clone of bayeslogic, "
            f'run: pip install ".[{extra}]"'
        ) from error


def choose[T](option: str, wanted: T | None, available: list[T], path: Path) -> T:
    """The part of a file that the user names, or else its only one."""
    if wanted is None and len(available) == 1:
        return available[0]
    if wanted is None:
        listed = ", ".join(map(str, available[:30])) + (", ..." if len(available) > 30 else "")
        raise DataError(
            f"{path.name} holds {len(available)} {option}s"
            + (f". Choose one with {option}=: {listed}." if available else ".")
        )
    for part in available:
        if str(part) == str(wanted):
            return part
    raise unknown_name(f"{option} in {path.name} named", wanted, available)


def cut_off(path: Path, sign: str) -> DataError:
    return DataError(f"{path.name} is cut off or damaged: {sign}. Copy or export it again.")


def refuse_options(path: Path, **options: object) -> None:
    """Refuse options that would have no effect on this kind of file."""
    for name, value in options.items():
        if value is not None:
            raise DataError(f"{name}= does not apply to {path.name}. Leave it out.")
