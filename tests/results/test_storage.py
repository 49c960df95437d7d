import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from answers import answer
from handmade import comparison, mixed, posterior_of, spectrum
from scipy import stats

import bayeslogic as bl
from bayeslogic import models
from bayeslogic.beliefs.belief import Variable
from bayeslogic.inference.exact import eliminate

STORED = Path(__file__).parents[1] / "format_1"


def full(length=50):
    return mixed(
        length,
        checks={"ess": np.float64(190)},
        compression_error=1e-5,
        sample_stats={"diverging": np.zeros((4, length), bool)},
        observed={"y": np.arange(3.0), "n": np.array(4)},
        spectra={kind: spectrum(kind, samples=3) for kind in ("events", "counts", "measurements")},
    )


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.nc"


@pytest.mark.parametrize(
    "make",
    [
        full,
        comparison,
        lambda: comparison((0, -np.inf)),
        lambda: comparison().evidences["a"],
        lambda: comparison().average(),
    ],
)
def test_a_loaded_result_is_the_same(make, path):
    result = make()
    result.save(path)
    loaded = bl.load(path)
    loaded.save(path, overwrite=True)
    for each in (loaded, bl.load(path)):
        assert type(each) is type(result)
        assert repr(each) == repr(result)
        assert each.summary().to_dict() == result.summary().to_dict()


def test_a_loaded_posterior_has_its_data_and_answers(path):
    fit = full()
    fit.save(path)
    loaded = bl.load(path)
    assert loaded.idata.identical(fit.idata)
    claim = "v['b'] > 1 and model == 'M1'"
    assert loaded.prob(claim).error == fit.prob(claim).error
    for name, each in fit.spectra.items():
        assert loaded.spectra[name].data.difference(each.data) is None
        assert loaded.spectra[name].predict().identical(each.predict())


def test_arviz_opens_it(path):
    import arviz

    full().save(path)
    with arviz.from_netcdf(path) as tree:
        assert tree["posterior"]["v"].dims == ("chain", "draw", "site")
        assert json.loads(tree.attrs["library_versions"])["numpy"] == np.__version__


@pytest.mark.parametrize("name", ["a/b", "Δ m²", ".", "50%2F", "draw", "sub::x", " x\n", "site"])
def test_odd_names_survive(name, path):
    values = {name: np.arange(400.0).reshape(1, 200, 2)}
    variables = {name: Variable((2,), ("site",), {"site": ["é", "b/c"]}, prior='"$"')}
    fit = posterior_of(values, variables)
    fit.save(path)
    assert bl.load(path).summary().to_dict() == fit.summary().to_dict()


def test_nothing_is_overwritten_or_left_half_written(path, monkeypatch):
    path.write_text("precious")
    with pytest.raises(bl.InputError, match="overwrite=True"):
        full().save(path)

    def fill_the_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fill_the_disk)
    with pytest.raises(bl.InputError, match="No space"):
        full().save(path, overwrite=True)
    assert path.read_text() == "precious"
    assert list(path.parent.iterdir()) == [path]


def newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["bayeslogic_format"] = 2


def flip_a_bit_of_a_draw(path):
    with h5py.File(path) as file:
        place = file["posterior/x"].id.get_chunk_info(0).byte_offset + 100
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (Path.unlink, "no file"),
        (newer, "format version 2"),
        (flip_a_bit_of_a_draw, "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (lambda path: path.write_text("x,y\n1,2\n"), "not written by"),
        (lambda path: mixed(50).idata.to_netcdf(path), "arviz.from_netcdf"),
    ],
)
def test_bad_files_are_refused(spoil, words, path):
    mixed(50).save(path)
    spoil(path)
    with pytest.raises(bl.DataError, match=words):
        bl.load(path)


def test_exact_answers_stay_exact(path):
    answer(eliminate, models.diagnostic_test()).save(path)
    assert bl.load(path).prob("sick") == pytest.approx(0.00095 / 0.02093, rel=1e-12)


def test_quadrature_keeps_its_far_tails(path):
    bl.infer(models.frequency(), seed=1).save(path)
    tail = bl.load(path).prob("frequency > 0.25")
    assert tail == pytest.approx(stats.beta.sf(0.25, 57, 345), rel=0.01)


# The files in format_1 were saved by version 0.1.0. They are never to be made anew.
@pytest.mark.parametrize(
    ("name", "ask", "expected"),
    [
        ("draws", lambda fit: fit.prob("model == 'M1' and v['c'] > 1"), 0.57),
        ("draws", lambda fit: fit.signal_probability().size, 1300),
        ("tables", lambda fit: fit.odds("model == 'M1'"), np.exp(1.875)),
        ("grid", lambda fit: fit.prob("frequency > 0.15"), stats.beta.sf(0.15, 57, 345)),
        ("evidence", lambda evidence: evidence.log_ockham, -5),
        ("comparison", lambda odds: odds.odds("a", "b"), np.e),
        ("average", lambda fit: fit.odds("model == 'a'"), np.e),
    ],
)
def test_files_of_format_1_keep_opening(name, ask, expected):
    result = bl.load(STORED / f"{name}.nc")
    assert ask(result) == pytest.approx(expected, rel=1e-5)
    assert result.summary().to_dict()["seed"] == 1
