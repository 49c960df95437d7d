"""One reader for each kind of data."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np

from bayeslogic import executors
from bayeslogic.data import Counts, Events, Measurements, Ranges
from bayeslogic.data.energy_scale import Calibration
from bayeslogic.data.ranges import resolve, within
from bayeslogic.errors import DataError
from bayeslogic.io import binary, binning, conversion, formats, instruments, many_files
from bayeslogic.io.files import PathLike, check_held, choose, local_file, reading, refuse_options
from bayeslogic.io.rows import (
    TableOptions,
    check_selects_from_any,
    open_table,
    read_columns,
    selected_chunks,
)
from bayeslogic.io.table import Column, Table, label_and_unit

_PLACES = {"x": -1, "y": 1, "counts": 1, "intensity": 1}


def read_events(
    path: PathLike | Iterable[PathLike],
    column: Column | None = None,
    where: str | None = None,
    range: Ranges | None = None,
    *,
    exclude: Ranges | None = None,
    step: float | None = None,
    label: str | None = None,
    unit: str | None = None,
    executor: Any = None,
    **options: Unpack[TableOptions],
) -> Events:
    """Events from delimited text, Parquet, ``.npy`` or a ROOT tree.

    Parameters
    ----------
    path
        A file; or a list of files, or a pattern such as ``"runs/*.parquet"``. The events of a list
        or a pattern are streamed: none is held, and a fit reads the files a few times.
    column
        Its name, or its position counting from 0. A table of one column needs none.
    where
        A condition on the columns, such as ``"Q1 != Q2 and abs(eta) < 2.1"``. It is not run as
        code. Rows that fail it do not count as ``dropped``.
    range, exclude, step
        As for ``Events``. Only the events inside are held in memory.
    label, unit
        By default from the column's name, such as ``Energy [keV]``.
    executor
        What reads streamed files: a ``dask.distributed.Client`` or a ``concurrent.futures``
        executor. By default, a thread on each core.
    tree
        In a ROOT file that has several.
    block
        In a file of several tables: the position of one, counting from 0, or words of its title.
        ``"all"`` reads a text file as one table.
    delimiter, decimal, header, encoding
        For text whose layout is not recognised: the separator (``" "`` for any spaces), ``"."``
        or ``","``, the number of the line that names the columns (from 1; 0 for none), and an
        encoding other than UTF-8 or UTF-16.
    """
    intervals = None if range is None else resolve(range, exclude, (0, 0))
    if files := many_files.listed(path):
        source = _source(files, column, where, executor, options)
        label, unit = _axis(label_and_unit(source.heading), label, unit)
        return Events.streamed(source, range, exclude, label, unit, step)
    file = local_file(path)  # type: ignore[arg-type]
    refuse_options(file, executor=executor)
    table = open_table(file, **options)
    index = events_column(table, column)
    label, unit = _axis(label_and_unit(table.names[index]), label, unit)
    with reading(file):
        values, seen = _events_inside(table, index, where, intervals)
        events = Events(values, range, exclude=exclude, step=step, label=label, unit=unit)
    events.dropped = seen - len(events)
    return events


def _events_inside(
    table: Table, column: int, where: str | None, intervals: np.ndarray | None
) -> tuple[np.ndarray, int]:
    """The selected events in the intervals, and the number of all that were selected.

    The outermost come too, for ``Events`` to drop them and to know their ``span``.
    """
    kept, held, seen = [np.empty(0)], 0, 0
    for _, (values,) in selected_chunks(table, [column], where):
        inside = values if intervals is None else values[within(intervals, values, values)]
        held, seen = held + len(inside), seen + len(values)
        kept.append(inside)
        if intervals is not None and len(values):
            ends = np.array([values.min(), values.max()])
            kept.append(ends[~within(intervals, ends, ends)])
        check_held(table.path, held, "Narrow range=, or stream them by giving the file in a list.")
    return np.concatenate(kept), seen


def _source(
    files: list[Path],
    column: Column | None,
    where: str | None,
    executor: Any,
    options: TableOptions,
) -> many_files.Files:
    columns, headings = {}, {}
    for file in files:
        table = open_table(file, **options)
        columns[file] = events_column(table, column)
        headings[file] = table.names[columns[file]]
    check_selects_from_any((open_table(file, **options) for file in files), where)
    pool = None if executor is None else executors.standard(executor)
    return many_files.Files(columns, many_files.common_heading(headings), where, options, pool)


def events_column(table: Table, column: Column | None) -> int:
    if table.kind:
        raise DataError(f"{table.path.name} holds {table.kind}, not events. Read it as such.")
    if column is None and len(table.numeric_columns) != 1:
        raise DataError(
            f"Say which column of {table.path.name} holds the events, with column=: "
            f"{table.listing()}. {'' if any(table.names) else table.naming_hint}".strip()
        )
    return table.numeric_columns[0] if column is None else table.find(column)


def read_counts(
    path: PathLike,
    range: Ranges | None = None,
    *,
    exclude: Ranges | None = None,
    calibration: Calibration | Literal["channels"] | None = None,
    detector: str | None = None,
    sample: int | Sequence[int] | None = None,
    histogram: str | None = None,
    column: Column | None = None,
    x: Column | None = None,
    lower: Column | None = None,
    upper: Column | None = None,
    where: str | None = None,
    live_time: float | None = None,
    label: str | None = None,
    unit: str | None = None,
    **options: Unpack[TableOptions],
) -> Counts:
    """Counts from a table, a ROOT histogram, or an instrument's file such as Spe, N42 or EMSA.

    Parameters
    ----------
    range, exclude
        As for ``Counts``, in calibrated units.
    calibration
        Replaces the file's: coefficients, points or a function of the channel number, as for
        ``Counts``; or ``"channels"`` for none. A file without one stays in channels.
    detector, sample
        In an instrument file that has several. A list of samples is summed.
    histogram
        In a ROOT file that has several.
    column, x, lower, upper
        In a table, the columns of the counts, and of the bins' centres or of their edges.
        Usual names such as ``counts``, ``energy`` and ``channel`` are found unaided.
    where, tree, block, delimiter, decimal, header, encoding
        As for ``read_events``.
    live_time, label, unit
        Replace the file's.
    """
    file = local_file(path)
    if isinstance(calibration, str) and calibration != "channels":
        raise DataError(f"The only named calibration is 'channels', but it is {calibration!r}.")
    in_channels = calibration is not None
    places = {"x": x, "lower": lower, "upper": upper}
    if (its_format := formats.identify(file)).parsers:
        refuse_options(file, histogram=histogram, column=column, where=where, **places, **options)
        binned = instruments.read_instrument(file, its_format, detector, sample, in_channels)
    elif its_format is formats.ROOT and column is None and not options.get("tree"):
        refuse_options(file, detector=detector, sample=sample, where=where, **places, **options)
        binned = _root_histogram(file, histogram)
    else:
        refuse_options(file, detector=detector, sample=sample, histogram=histogram)
        binned = _binned_table(open_table(file, **options), column, places, where, in_channels)
    own = None if isinstance(calibration, str) else calibration
    label, unit = _axis((binned.label, binned.unit) if own is None else ("Energy", ""), label, unit)
    in_range = partial(Counts, edges=binned.edges, range=range, exclude=exclude, calibration=own)
    values = binned.counts
    if binned.lacking and not (is_known := np.isfinite(values)).all():
        kept = in_range(np.arange(len(values))).counts.astype(int)
        if len(lacking := kept[~is_known[kept]]):
            raise binned.lacking(lacking[0])
        values = np.where(is_known, values, 0)
    live_time = binned.live_time if live_time is None else live_time
    counts = in_range(values, live_time=live_time, label=label, unit=unit)
    counts.dropped += binned.overflow
    return counts


def _root_histogram(path: Path, name: str | None) -> binning.Binned:
    with reading(path):
        name = choose("histogram", name, binary.root_objects(path, binary.HISTOGRAMS), path)
        with binary.open_root(path) as file:
            whole, title = Counts(file[name]), file[name].axis().member("fTitle")
    return binning.Binned(whole.counts, whole.edges, *label_and_unit(title), None, whole.dropped)


def _binned_table(
    table: Table,
    column: Column | None,
    places: dict[str, Column | None],
    where: str | None,
    in_channels: bool,
) -> binning.Binned:
    index = binning.counts_column(table, column)
    roles = {role: table.find(name) for role, name in places.items() if name is not None}
    if "x" in roles and len(roles) > 1:
        raise DataError("Give the bins' centres as x=, or their edges as lower= and upper=.")
    roles = roles or binning.position_columns(table, index, in_channels)
    if not roles:
        # Leaving out rows would renumber the channels.
        refuse_options(table.path, where=where)
    may_lack = {index} - {*roles.values()}
    rows, (counts, *positions) = read_columns(table, [index, *roles.values()], where, may_lack)
    order, edges = binning.bins(table, rows, counts, dict(zip(roles, positions, strict=True)))
    rows, counts = rows[order], counts[order]
    label, unit = label_and_unit(table.names[min(roles.values())]) if roles else ("Channel", "")
    if not in_channels:
        binning.check_is_not_calibrated(table, label, edges)
    return binning.Binned(
        counts,
        edges,
        "" if roles and "x" not in roles else label,
        unit,
        table.live_time,
        lacking=lambda i: conversion.not_finite(table, index, rows[i], float(counts[i])),
    )


def read_measurements(
    path: PathLike,
    x: Column | None = None,
    y: Column | None = None,
    sigma: str | float | None = None,
    range: Ranges | None = None,
    *,
    exclude: Ranges | None = None,
    where: str | None = None,
    label: str | None = None,
    unit: str | None = None,
    y_label: str | None = None,
    **options: Unpack[TableOptions],
) -> Measurements:
    """Measurements from delimited text, JCAMP-DX, EMSA, Parquet, ``.npy`` or a ROOT tree.

    Parameters
    ----------
    x, y
        Columns, by name or by position counting from 0. A table of two columns needs neither:
        x comes first, unless their names say otherwise.
    sigma
        The noise: a column's name (a position goes in quotes, as ``"2"``), one number for all
        points, or None to infer it. In an ``.xye`` file, the third column.
    range, exclude
        As for ``Measurements``.
    label, unit, y_label
        By default from the columns' names.
    where, tree, block, delimiter, decimal, header, encoding
        As for ``read_events``.
    """
    table = open_table(local_file(path), **options)
    noise = [table.find(sigma)] if isinstance(sigma, str) else []
    if isinstance(sigma, int) and 0 <= sigma < len(table.names) > 2 and not table.names[sigma]:
        raise DataError(
            f"sigma={sigma} could be a column or the noise itself. "
            f"Write sigma='{sigma}' for the column, or sigma={sigma}.0 for the noise."
        )
    across, up = _xy_columns(table, x, y, noise)
    if sigma is None and "sigma" in table.roles and up == table.roles["y"]:
        noise = [table.roles["sigma"]]
    may_lack = {up, *noise} - {across}
    rows, (xs, ys, *sigmas) = read_columns(table, [across, up, *noise], where, may_lack)
    is_inside = within(resolve(range, exclude, (xs.min(), xs.max())), xs, xs)
    for column, values in zip([up, *noise], [ys, *sigmas], strict=True):
        if (bad := is_inside & ~np.isfinite(values)).any():
            raise conversion.not_finite(table, column, rows[bad][0], float(values[bad][0]))
    if sigmas and (bad := is_inside & (sigmas[0] <= 0)).any():
        raise DataError(
            f"sigma must be positive, but {table.place(rows[bad][0])} has {sigmas[0][bad][0]}. "
            "Correct it, or leave such rows out with where=."
        )
    # The points outside are dropped, whatever they hold.
    ys, *sigmas = (np.where(is_inside, values, 1) for values in (ys, *sigmas))
    label, unit = _axis(label_and_unit(table.names[across]), label, unit)
    return Measurements(
        xs,
        ys,
        sigmas[0] if sigmas else sigma,
        range,
        exclude=exclude,
        label=label,
        unit=unit,
        y_label=table.names[up] if y_label is None else y_label,
    )


def _xy_columns(table: Table, x: Column | None, y: Column | None, noise: list[int]) -> list[int]:
    given = [
        table.roles.get(role) if column is None else table.find(column)
        for role, column in (("x", x), ("y", y))
    ]
    free = [column for column in table.numeric_columns if column not in given + noise]
    if len(free) != given.count(None) and None in given:
        raise DataError(
            f"Say which columns of {table.path.name} hold the points, with x= and y=, "
            f"and their noise, if known, with sigma=: {table.listing()}."
        )
    free.sort(key=lambda column: _PLACES.get(label_and_unit(table.names[column])[0].lower(), 0))
    return [free.pop(0) if column is None else column for column in given]


def _axis(found: tuple[str, str], label: str | None, unit: str | None) -> tuple[str, str]:
    return found[0] if label is None else label, found[1] if unit is None else unit
