"""Files and conditions at each limit are read, and those past it are refused."""

import gzip
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from instrument_files import written

import bayeslogic as bl
from bayeslogic.expression import Expression
from bayeslogic.io import blocks, files, rows, screening, sniffing

STATED = {
    "held in memory": "io.files.MOST_HELD",
    "line of text": "io.blocks.MOST_LINE",
    "Columns": "io.sniffing.MOST_COLUMNS",
    "Growth": "io.blocks.MOST_EXPANSION",
    "compressed text": "io.blocks.FREELY_UNPACKED",
    "Bytes": "io.screening.MOST_BYTES",
    "Channels": "io.screening.MOST_CHANNELS",
    "N42": "io.screening.MOST_LEVELS",
    "a proposition": "expression.syntax.MOST_CHARACTERS",
    "Nesting in one": "expression.syntax.MOST_LEVELS",
    "Peaks in": "spectrum.windows.MOST_PEAKS",
    "Signals in": "models.periodic_signal.MOST_SIGNALS",
    "Polynomial": "shapes.backgrounds.MOST_COEFFICIENTS",
    "Panels": "spectrum.panels.MOST_LEAVES",
    "Bins or points": "peaks.find_peaks.MOST_BINS",
    "peaks that it finds": "peaks.rjmcmc.MOST_PEAKS",
    "Events in one": "spectrum.simulation.MOST_EVENTS",
    "Continuous unknowns": "sampling.tuning.MOST_DIMENSIONS",
    "Modes": "sampling.tuning.MOST_MODES",
    "draws of the Deterministics": "model.density.MOST_STORED_NUMBERS",
    "simulations=": "studies.experiments.MOST_SIMULATIONS",
}


@pytest.mark.parametrize(("words", "constant"), STATED.items())
def test_the_manual_states_the_real_limit(words, constant):
    module, _, name = constant.rpartition(".")
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text()
    [row] = [line for line in page.splitlines() if line.startswith("|") and words in line]
    assert (
        f"{getattr(import_module(f'bayeslogic.{module}'), name):,}" in row.replace(";", "").split()
    )


def long_line(path, length):
    path.write_text("M,t\n" + "1.5,a\n2.5,b\n" * 9 + "3.5,".ljust(length, "x") + "\n")
    return bl.read_events(path, "M")


def wide_table(path, columns):
    np.savetxt(path, np.full((2, columns), [[1.5], [2.5]]), header="M" + " c" * (columns - 1))
    return bl.read_events(path, "M")


def nested_n42(path, levels):
    path = written(path.with_suffix(".n42"), "N42_2012")
    nest = "<a>" * (levels - 1) + "</a>" * (levels - 1)
    path.write_text(path.read_text().replace("<RadMeasurement ", nest + "<RadMeasurement "))
    return bl.read_counts(path)


def long_n42(path, channels):
    path = written(path.with_suffix(".n42"), "N42_2012")
    more = "1 " * (channels - 128 - 1000) + "0 1000 "
    path.write_text(path.read_text().replace('Zeroes">', f'Zeroes">{more}'))
    return bl.read_counts(path)


@pytest.mark.parametrize(
    ("read", "limit"),
    [
        (long_line, blocks.MOST_LINE),
        (wide_table, sniffing.MOST_COLUMNS),
        (nested_n42, screening.MOST_LEVELS),
        (long_n42, screening.MOST_CHANNELS),
    ],
)
def test_at_and_past_a_limit(tmp_path, read, limit):
    assert len(read(tmp_path / "a.txt", limit)) > 1
    with pytest.raises(bl.TooLargeError, match=f"{limit:,}"):
        read(tmp_path / "b.txt", limit + 1)


def test_a_compressed_file_may_not_grow_without_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "FREELY_UNPACKED", 1000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"1.5\n2.5\n" * 200_000))
    with pytest.raises(bl.TooLargeError, match="unpack it first"):
        bl.read_events(tmp_path / "a.csv.gz")
    np.savetxt(tmp_path / "a.csv.gz", np.random.default_rng(0).random(5000))
    assert len(bl.read_events(tmp_path / "a.csv.gz")) == 5000


def test_only_numbers_that_are_held_count(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_HELD", 100)
    np.save(path := tmp_path / "a.npy", np.arange(101.0))
    assert len(bl.read_events(path, range=(1, 100))) == 100
    assert len(bl.read_events([path])) == 101
    for read, file in [
        (bl.read_events, path),
        (bl.read_counts, path),
        (bl.read_counts, written(tmp_path / "a.n42", "N42_2012")),
    ]:
        with pytest.raises(bl.TooLargeError, match="held in memory"):
            read(file)


def test_running_out_of_memory_is_a_refusal(tmp_path, monkeypatch):
    monkeypatch.setattr(rows.conversion, "finite_numbers", lambda *_: np.empty(2**55))
    np.save(tmp_path / "a.npy", np.arange(5.0))
    with pytest.raises(bl.TooLargeError, match="memory ran out"):
        bl.read_events(tmp_path / "a.npy")


def test_instrument_files_of_many_bytes_or_with_entities(tmp_path, monkeypatch):
    path = written(tmp_path / "a.n42", "N42_2012")
    path.write_text(path.read_text().replace("?>", '?><!DOCTYPE a [<!ENTITY e "1 2">]>'))
    with pytest.raises(bl.DataError, match="entities"):
        bl.read_counts(path)
    monkeypatch.setattr(screening, "MOST_BYTES", path.stat().st_size - 1)
    with pytest.raises(bl.TooLargeError, match="bytes"):
        bl.read_counts(path)


@pytest.mark.parametrize(
    ("condition", "largest"),
    [
        (lambda n: "a > 0".ljust(n), 10_000),
        (lambda n: "abs(" * n + "a" + ")" * n + " > 0", 98),
        (lambda n: "not " * (n // 2 * 2) + "a > 0", 99),
    ],
)
def test_the_largest_conditions(condition, largest):
    assert Expression(condition(largest))({"a": [1]}).all()
    with pytest.raises(bl.InputError, match="limit"):
        Expression(condition(largest + 1))
