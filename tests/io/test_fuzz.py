"""Generated and damaged files give the right numbers or a refusal, and never anything else."""

import contextlib
import gzip
import io

import numpy as np
import pandas as pd
import pytest
import uproot
from hypothesis import given
from hypothesis import strategies as st
from instrument_files import COUNTS, mca, spe, written

import bayeslogic as bl
from bayeslogic.io import read_spectrum

READERS = [bl.read_events, bl.read_counts, bl.read_measurements, read_spectrum]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


NUMBERS = st.integers(-(10**7), 10**7).map(lambda n: n / 1000) | st.integers(-20, 2000).map(float)
NOTES = st.sampled_from(["mu", "a b", "x,y", 'say "hi"', "two\nlines", "", "é", "n/a", "a#3", "7"])


@st.composite
def saved_tables(draw):
    """A table as some program might save it, and the values of its column M."""
    values = draw(st.lists(NUMBERS, min_size=1, max_size=8))
    others = {"n": st.integers(-5, 5000), "note": NOTES, "pt [GeV]": NUMBERS}
    columns = {"M": values} | {
        name: draw(st.lists(others[name], min_size=len(values), max_size=len(values)))
        for name in draw(st.lists(st.sampled_from(list(others)), unique=True))
    }
    delimiter, decimal = draw(st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", " ."]))
    text = pd.DataFrame(columns)[draw(st.permutations(list(columns)))].to_csv(
        sep=delimiter,
        decimal=decimal,
        index=draw(st.booleans()),
        quoting=draw(st.sampled_from([0, 1, 2])),
        float_format=draw(st.sampled_from([None, "%.3f", "%.10g", "%.8e"])),
    )
    title = draw(st.sampled_from(["", "# made 2024-01-05\n", "Run 7 of 2024\n\n", "Gain: 2.5\n"]))
    text = (title + text).replace("\n", draw(st.sampled_from(["\n", "\r\n", "\r"])))
    encodings = ["utf_8", "utf_8_sig", "utf_16", "utf_16_be", "utf_32", "cp1252"]
    return text.encode(draw(st.sampled_from(encodings))), values


@given(saved_tables())
def test_a_saved_table_is_read_rightly_or_refused(folder, table):
    content, values = table
    (folder / "a.csv").write_bytes(content)
    with contextlib.suppress(bl.InputError):
        assert bl.read_events(folder / "a.csv", "M", range=(-1e5, 1e5)).values.tolist() == values


PIECES = [*'019.,;\t |"#-e\n\n\r\0\xa0', "1.5", "2,5", "1,2\n", "3.5,4\n", "x,y\n", "counts", "nan"]
PIECES += ["1e308", "-1e308", "1e-320", "9" * 25, "lo,hi,n\n", "true", "Total", "0x1F"]
JUMBLE = st.lists(st.sampled_from(PIECES), max_size=20).map(lambda parts: "".join(parts).encode())
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "delimiter": st.sampled_from([",", " ", '"', "\n", "é", 3]),
        "decimal": st.sampled_from(".,"),
        "header": st.integers(0, 30),
        "encoding": st.sampled_from(["cp1252", "utf_16", "nonsense"]),
        "where": st.sampled_from(["x > 1", "`0` > 1", "y == 'a'", "1 < 2"]),
    },
)


def read_or_refuse(reader, path, **options):
    try:
        data = reader(path, **options)
    except bl.BayesLogicError:
        return None
    assert all(np.isfinite(array).all() for array in data.to_dataset().values())
    return data


@given(JUMBLE | st.binary(max_size=40), st.just({}) | OPTIONS)
def test_any_text_gives_data_or_a_refusal(folder, content, options):
    (folder / "a.txt").write_bytes(content)
    for reader in READERS:
        read_or_refuse(reader, folder / "a.txt", **options)


@pytest.fixture(scope="module")
def whole(folder):
    """The bytes of a sound file of each format, by its ending."""
    frame, array = pd.DataFrame({"counts": COUNTS}), io.BytesIO()
    np.save(array, COUNTS)
    with uproot.recreate(folder / "b.root") as file:
        file["h"] = COUNTS, np.arange(len(COUNTS) + 1.0)
    formats = {"chn": "Chn", "spc": "SpcBinaryInt", "n42": "N42_2012", "cnf": "Cnf"}
    paths = [written(folder / f"b.{ending}", name) for ending, name in formats.items()]
    paths += [spe(folder / "b.spe"), mca(folder / "b.mca"), folder / "b.root"]
    return {path.suffix[1:]: path.read_bytes() for path in paths} | {
        "parquet": frame.to_parquet(),
        "npy": array.getvalue(),
        "csv.gz": gzip.compress(frame.to_csv(index=False).encode(), mtime=0),
    }


ENDINGS = ["chn", "spc", "n42", "cnf", "spe", "mca", "root", "parquet", "npy", "csv.gz"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_cut_off_file_never_gives_other_counts(folder, whole, ending):
    path, content = folder / f"cut.{ending}", whole[ending]
    for length in np.linspace(1, len(content), 40).astype(int):
        path.write_bytes(content[:length])
        data = read_or_refuse(bl.read_counts, path)
        assert data is None or data.counts.tolist() == COUNTS.tolist(), length
    assert data is not None


@given(st.sampled_from(ENDINGS), st.floats(0, 1), st.binary(min_size=1, max_size=4))
def test_damaged_bytes_give_data_or_a_refusal(folder, whole, ending, place, damage):
    content = bytearray(whole[ending])
    start = int(place * len(content))
    content[start : start + len(damage)] = damage
    (folder / f"damaged.{ending}").write_bytes(content)
    read_or_refuse(bl.read_counts, folder / f"damaged.{ending}")


@pytest.mark.parametrize("ending", ["spe", "mca", "n42"])
@pytest.mark.parametrize("word", ["x", "1x", "-", "1.2.3", "nan", "-4", "1-2"])
def test_a_damaged_count_is_refused(folder, whole, ending, word):
    gap = b" " if ending == "n42" else b"\n"
    content = whole[ending].replace(gap + b"13" + gap, gap + word.encode() + gap, 1)
    (folder / f"word.{ending}").write_bytes(content)
    with pytest.raises(bl.DataError):
        bl.read_counts(folder / f"word.{ending}")
