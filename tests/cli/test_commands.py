"""The command line, as a user types it."""

import json
import runpy
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import bayeslogic as bl
from bayeslogic.cli import main, modelling, reading, report
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.wording import Wording

EXAMPLES = Path(__file__).parents[2] / "examples"
SPECTRUM = EXAMPLES / "spectrum.csv"
LINE = ["--range", "100", "160", "--peak", "125", "--seed", "1"]
TRUTH = runpy.run_path(str(EXAMPLES / "make_spectrum.py"))


@pytest.fixture
def run(capfd):
    def run(*arguments):
        status = main([str(each) for each in arguments])
        return status, *capfd.readouterr()

    return run


@pytest.fixture
def fitted(run):
    def fitted(*arguments):
        status, out, err = run("fit", *arguments, "--json")
        assert status == 0, err
        return json.loads(out, parse_constant=pytest.fail)

    return fitted


@pytest.fixture
def data_read(run, monkeypatch):
    """The data that a command would fit."""

    def data_read(*arguments):
        found, read = [], reading.read

        def stop(path, keywords):
            found.append(read(path, keywords))
            raise KeyboardInterrupt

        monkeypatch.setattr("bayeslogic.cli.one_file.read", stop)
        _, _, err = run("fit", *arguments)
        assert found, err
        return found[0]

    return data_read


def test_the_shipped_spectrum_is_what_its_script_makes():
    np.testing.assert_allclose(np.loadtxt(SPECTRUM, skiprows=1), TRUTH["energies"](), atol=1e-4)


def test_the_fit_recovers_the_simulated_line(fitted):
    record = fitted(SPECTRUM, *LINE)
    for part, values in {"peak1": TRUTH["LINE"], "background": TRUTH["BACKGROUND"]}.items():
        for name, value in values.items():
            estimate = record["parameters"][f"{part}_{name}"]
            assert abs(estimate["mean"] - value) < 3 * estimate["sd"]
    evidences = [record["models"][name]["log_z"] for name in ("peaks", "none")]
    assert record["log_odds"] == pytest.approx(evidences[0] - evidences[1])
    assert record["log_odds"] > 30
    assert 0 < record["log_odds_error"] < 0.015


def test_the_library_gives_the_same_numbers_for_the_same_seed(fitted):
    events = bl.read_events(SPECTRUM, range=(100, 160))
    fit = bl.infer(bl.models.spectral_fit(events, peaks=[125]), seed=1)
    record = fitted(SPECTRUM, *LINE, "--no-odds")
    assert record["parameters"]["peak1_yield"]["mean"] == fit.mean("peak1_yield")
    assert record["log_odds"] is None


def test_without_peaks_there_are_no_odds(fitted):
    record = fitted(SPECTRUM, "--range", "130", "160")
    assert record["log_odds"] is record["log_odds_error"] is None
    assert set(record["parameters"]) == {"background_yield", "background_rate"}


def test_negative_and_scientific_numbers_are_values(fitted, tmp_path):
    np.savetxt(tmp_path / "shifted.csv", TRUTH["energies"]() - 1000)
    record = fitted(tmp_path / "shifted.csv", "--range", "-9e2", "-8.4e2", "--peak", "-8.8e2:-870")
    assert record["parameters"]["peak1_position"]["mean"] == pytest.approx(-875, abs=0.6)


def test_priors_of_the_background_reach_both_models(run, monkeypatch):
    compared = {}

    def stop(models, **_):
        compared.update(models)
        raise KeyboardInterrupt

    monkeypatch.setattr(bl, "infer", lambda model, seed, compress: SimpleNamespace(seed=seed))
    monkeypatch.setattr(bl, "compare", stop)
    run("fit", SPECTRUM, *LINE, "--fix", "peak1_width=1.5", "--prior", "background_rate=-1e-1:0.2")
    assert compared["peaks"]["peak1_width"].eval() == 1.5
    for name in ("peaks", "none"):
        priors = Wording(Blueprint.of(compared[name])).priors()
        assert priors["background_rate"] == "Uniform(lower=-0.1, upper=0.2)"


def test_options_reach_the_readers(data_read, tmp_path):
    table = tmp_path / "table.txt"
    table.write_bytes("run 7\nkanal;zählung\n0;5\n1;7\n2;9\n3;4\n".encode("latin-1"))
    layout = ["--header", "2", "--delimiter", ";", "--encoding", "latin-1", "--kind", "counts"]
    for scale in ("-1,2", "0=-1,10=19"):
        columns = ["--column", "zählung", "--x", "kanal", "--calibration", scale]
        counts = data_read(table, *layout, *columns)
        np.testing.assert_allclose(counts.edges, [-2, 0, 2, 4, 6], atol=1e-12)
    gaps = data_read(SPECTRUM, "--range", "100", "160", "--exclude", "120", "130", "--unit", "eV")
    assert (gaps.intervals.tolist(), gaps.unit) == ([[100, 120], [130, 160]], "eV")


def test_sigma_is_a_column_or_a_number_and_is_never_guessed(data_read, run, tmp_path):
    rows = "1,5.5,0.5\n2,6.5,0.5\n3,4.5,0.5\n"
    (named := tmp_path / "named.csv").write_text("t,v,dv\n" + rows)
    (bare := tmp_path / "bare.csv").write_text(rows)
    assert np.all(data_read(named, "--sigma", "dv").sigma == 0.5)
    assert np.all(data_read(named, "--x", "t", "--y", "v", "--sigma", "2").sigma == 2)
    assert np.all(data_read(bare, "--sigma-column", "2").sigma == 0.5)
    assert "--sigma-column 2 for the column, or --sigma 2.0" in run("fit", bare, "--sigma", "2")[2]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--range 160 100", "lower end comes first"),
        ("--range 100 nan", "not a finite number"),
        ("--range 100 160 --peak 170", "must lie in the data's range"),
        ("--shape gausian", "'gaussian'"),
        ("--column Enrgy", "Energy"),
        ("--peak 125 --fix peak1_widht=1", "Did you mean 'peak1_width'"),
        ("--fix peak1_width", "NAME=VALUE"),
        ("--fix a=1 --prior a=0:1", "'a' is given several"),
        ("--detector A", "--detector does not apply"),
        ("--peek 125", "--peak"),
    ],
)
def test_a_refusal_is_one_message_on_standard_error(run, arguments, words):
    status, out, err = run("fit", SPECTRUM, *arguments.split(), "--json")
    assert status != 0
    assert out == ""
    assert words in err
    assert len(err.splitlines()) == 1


def test_a_table_that_could_be_events_or_counts_is_not_guessed(run, tmp_path):
    (tmp_path / "whole.csv").write_text("n\n3\n5\n2\n9\n")
    assert "--kind" in run("fit", tmp_path / "whole.csv")[2]


def test_ctrl_c_while_writing_leaves_nothing(run, monkeypatch, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(report, "page", interrupt)
    status, out, err = run("fit", SPECTRUM, *LINE, "--no-odds", "--out", tmp_path)
    assert (status, out, err.strip()) == (130, "", "Interrupted.")
    assert not list(tmp_path.iterdir())


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_stands_alone_and_keeps_text_as_text(fitted, tmp_path):
    label = r"<script>alert(1)</script> $\oops$"
    file = shutil.copy(SPECTRUM, tmp_path / "<marquee>&.csv")
    folder = tmp_path / "new" / "out"
    record = fitted(file, *LINE, "--label", label, "--out", folder)
    assert {path.name for path in folder.iterdir()} == set(report.FILES)
    page = Page(folder / "report.html")
    assert not page.tags & {"script", "marquee", "link"}
    assert [link[:22] for link in page.links] == ["data:image/png;base64,"]
    for words in (label, "<marquee>&.csv", "bayeslogic fit", "ln odds", "HalfNormal", "R-hat"):
        assert words in page.text
    saved = bl.load(folder / "fit.nc")
    assert saved.mean("peak1_yield") == record["parameters"]["peak1_yield"]["mean"]


def test_nothing_is_overwritten_unasked_and_that_is_known_before_reading(run, tmp_path):
    (tmp_path / "fit.png").write_text("mine")
    for folder, words in {tmp_path: "--overwrite", tmp_path / "fit.png" / "x": "Cannot"}.items():
        status, _, err = run("fit", SPECTRUM, "--column", "absent", "--out", folder)
        assert status == 1
        assert words in err
    assert (tmp_path / "fit.png").read_text() == "mine"
    status, out, _ = run("fit", SPECTRUM, *LINE, "--out", tmp_path, "--overwrite")
    assert status == 0
    assert "peak1_position" in out
    assert "ln odds" in out
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("arguments", [["--help"], ["absent.csv"], [SPECTRUM, "--shape", "x"]])
def test_help_and_bad_arguments_load_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "bayeslogic", "fit", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True).stderr
    assert "bayeslogic.cli" in imports
    assert "numpy" not in imports


def test_the_listed_shapes_are_those_of_the_model():
    model = import_module("bayeslogic.models.spectral_fit")
    assert set(modelling.SHAPES) == set(model.SHAPES)
    assert set(modelling.BACKGROUNDS) == set(model.BACKGROUNDS)


def test_peaks_finds_the_one_line(run):
    status, out, _ = run("peaks", SPECTRUM, "--range", "100", "160", "--seed", "1", "--json")
    record = json.loads(out, parse_constant=pytest.fail)
    assert (status, record["count"]) == (0, 1)
    [peak] = record["peaks"]
    assert abs(peak["position"] - TRUTH["LINE"]["position"]) < 3 * peak["position_sd"]
    assert "no peak" in run("peaks", SPECTRUM, "--range", "132", "160", "--seed", "1")[1]


def test_the_j_psi(fitted, public_data):
    selection = ["--column", "M", "--where", "Q1 != Q2", "--range", "2.8", "3.4"]
    model = ["--peak", "3.1", "--background", "linear", "--seed", "1", "--no-odds"]
    record = fitted(public_data / "hep" / "dimuon.csv", *selection, *model)
    assert record["parameters"]["peak1_position"]["mean"] == pytest.approx(3.0926, abs=5e-4)
    assert record["parameters"]["peak1_yield"]["mean"] == pytest.approx(7714, abs=100)


def test_events_with_a_pile_are_refused_until_their_step_is_given(run, fitted, tmp_path):
    values = np.append(np.random.default_rng(0).uniform(0, 10, 2000), np.full(40, 5.25))
    np.savetxt(path := tmp_path / "pile.csv", values)
    status, _, err = run("fit", path, "--range", 0, 10, "--background", "flat")
    assert status and "--step 0" in err
    found = fitted(path, "--range", 0, 10, "--background", "flat", "--step", 0)
    assert found["parameters"]["background_yield"]["mean"] == pytest.approx(2040, abs=10)
    assert bl.read_events([path], step=0.5).step == bl.read_events(path, step=0.5).step == 0.5
