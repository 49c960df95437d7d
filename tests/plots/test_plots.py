import matplotlib.pyplot as plt
import numpy as np
import pytest
from handmade import GaussianSource, StarSource, comparison, mixed, posterior_of, spectrum
from scipy import stats

import bayeslogic as bl
from bayeslogic import models
from bayeslogic.plots.fitted_spectrum import pulls


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn(figure):
    figure.draw_without_rendering()
    return figure.axes


def curve(axes, label):
    return next(line for line in axes.lines if label in line.get_label()).get_data()


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("kind", ["events", "counts", "measurements"])
def test_spectrum_has_labels_components_and_pulls(kind, log):
    top, bottom = drawn(mixed(spectra={"s": spectrum(kind)}).plot(log=log))
    assert bottom.get_xlabel() == "Energy (keV)"
    assert top.get_ylabel() in (f"{kind.capitalize()} / 0.25 keV", "y")
    assert [text.get_text() for text in top.get_legend().get_texts()][2:] == [
        "signal",
        "background",
    ]


@pytest.mark.parametrize("edges", [None, np.append(np.linspace(0, 6, 31), [7, 10])])
def test_data_and_curve_share_one_scale(edges):
    top, _ = drawn(mixed(spectra={"s": spectrum("counts", edges)}).plot())
    x, y = top.containers[0].lines[0].get_data()
    total = next(line for line in top.lines if line.get_zorder() == 3)
    assert np.median(y / np.interp(x, *total.get_data())) == pytest.approx(1, abs=0.1)
    assert y[-1] / total.get_ydata()[-1] == pytest.approx(1, abs=0.4)


def test_pulls_are_the_root_of_the_likelihood_ratio():
    prediction = spectrum("counts", np.linspace(0, 10, 1001)).predict()
    n, mu = prediction["observed"].values, prediction["expected"].values.mean(axis=0)
    ratio = stats.poisson.logpmf(n, n) - stats.poisson.logpmf(n, mu)
    assert pulls(prediction) == pytest.approx(np.sign(n - mu) * np.sqrt(2 * ratio))


def test_stored_events_are_binned_anew_around_gaps():
    stored = spectrum(exclude=(2, 3))
    again = stored.predict(bins=36)
    assert again["observed"].values == pytest.approx(stored.predict()["observed"].values)
    assert again["expected"].values == pytest.approx(stored.predict()["expected"].values, rel=2e-3)


@pytest.mark.parametrize("kind", ["marginals", "joint", "trace"])
def test_odd_variables_are_drawn(kind):
    noise = np.random.default_rng(0).normal(size=(2, 2, 200))
    values = {r"$\bad$": 1.6e-19 + 1e-23 * noise[0], "draw": noise[1], "one": np.ones((2, 200))}
    figure = posterior_of(values | {"flag": noise[0] > 0}).plot(kind)
    assert sum(bool(axes.lines or axes.patches) for axes in drawn(figure)) >= 3


@pytest.mark.parametrize("kind", ["marginals", "joint"])
def test_separate_modes_keep_their_width(kind):
    noise = np.random.default_rng(0).normal(size=(2, 4, 1000))
    fit = posterior_of({"two": noise[0] + 100 * (noise[1] > 0), "one": noise[1]})
    height = drawn(fit.plot(kind))[0].lines[0].get_ydata().max()
    assert height == pytest.approx(stats.norm.pdf(0) / 2, rel=0.2)


def test_a_loaded_spectrum_is_drawn_as_before(tmp_path):
    fit = mixed(50, spectra={"s": spectrum(exclude=(2, 3))})
    fit.save(tmp_path / "fit.nc")
    images = [each.plot().canvas.print_to_buffer() for each in (fit, bl.load(tmp_path / "fit.nc"))]
    assert images[0] == images[1]


def test_heavy_tails_do_not_hide_the_bulk():
    (axes,) = drawn(posterior_of({"x": np.random.default_rng(0).standard_cauchy((4, 1000))}).plot())
    assert np.ptp(axes.get_xlim()) < 60


@pytest.mark.parametrize(("width", "noise"), [(100, 0.1), (0.1, 10), (1, 1)])
def test_update_shows_the_three_curves_whole(width, noise):
    panels = drawn(GaussianSource(width, noise).posterior().plot("update"))
    assert len(panels) == (1 if width == noise else 2)
    for label, mean, sd in [("prior", 0, width), ("likelihood", 3, noise)]:
        x, y = curve(panels[0], label)
        assert y == pytest.approx(np.exp(-0.5 * ((x - mean) / sd) ** 2), abs=0.002)
        assert max(y[0], y[-1]) < 0.02


def test_updates_draws_each_step():
    first = GaussianSource(10, 2).posterior()
    (axes,) = drawn(GaussianSource(10, 0.5, earlier=first).posterior().plot("updates"))
    heights = [curve(axes, f"update {step}")[1].max() for step in (1, 2)]
    assert heights == pytest.approx(stats.norm.pdf(0, scale=[1.96, 0.5]), rel=0.1)


def test_predictive_heights_give_the_odds():
    (axes,) = drawn(StarSource().posterior().plot("predictive"))
    assert "6.52" in axes.get_title()
    x, y = curve(axes, "M2: 0.00135")
    assert np.trapezoid(y, x) == pytest.approx(1, abs=0.002)


def test_a_test_result_is_seen_as_a_ratio_of_heights():
    fit = bl.infer(models.diagnostic_test())
    assert "47.5, for sick = 1" in drawn(fit.plot("predictive"))[0].get_title()
    widths = [bar.get_width() for bar in drawn(fit.plot("update"))[0].patches]
    assert widths[1::2] == pytest.approx([0.001, 0.95 / 0.97, 0.045389], rel=1e-4)


def test_comparison_plots_survive_enormous_odds():
    result = comparison((0, -2000), rescaled=lambda m, v, factor: (-np.log(factor), 0.01))
    assert min(bar.get_width() for bar in drawn(result.plot())[1].patches) == -2003
    assert drawn(result.sensitivity("a", "x").plot())[0].get_ylim()[0] > 1990


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"kind": "corner"}, "joint"),
        ({"kind": "update"}, "needs the model"),
        ({"kind": "spectrum"}, "has none"),
        ({"kind": "joint", "names": "x"}, "two numbers"),
        ({"names": "y"}, "no variable"),
        ({"log": True}, "spectra"),
    ],
)
def test_refusals(arguments, words):
    with pytest.raises(bl.InputError, match=words):
        mixed().plot(**arguments)
