import numpy as np
import pytest
from instrument_files import COUNTS, mca, spe, written
from scipy.optimize import curve_fit

import bayeslogic as bl


@pytest.mark.parametrize(
    ("ending", "file_format"),
    [("Spe", "SpeIaea"), ("Chn", "Chn"), ("Spc", "SpcBinaryInt"), ("n42", "N42_2012")],
)
def test_formats(tmp_path, ending, file_format):
    data = bl.read_counts(written(tmp_path / f"a.{ending}", file_format))
    np.testing.assert_array_equal(data.counts, COUNTS)
    assert (data.range, data.unit, data.live_time) == ((9, 265), "keV", 90)


def test_samples_are_chosen_or_summed(tmp_path):
    path = written(tmp_path / "a.n42", "N42_2012", samples=2)
    with pytest.raises(bl.DataError, match="sample=: 1, 2"):
        bl.read_counts(path)
    both = bl.read_counts(path, sample=[1, 2])
    assert (both.counts.tolist(), both.live_time) == ((3 * COUNTS).tolist(), 180)


def test_calibrations(tmp_path):
    path = spe(tmp_path / "a.spe")
    assert bl.read_counts(path, calibration="channels").range == (-0.5, 127.5)
    assert bl.read_counts(path, calibration=(0, 4)).range == (-2, 510)
    assert bl.read_counts(spe(path, first=100)).range == (209, 465)
    bare = bl.read_counts(spe(path, calibration=""))
    assert (bare.range, bare.label, bare.unit) == ((-0.5, 127.5), "Channel", "")


def n42(path, calibration):
    polynomial = "<CoefficientValues>10 2 0</CoefficientValues>"
    text = written(path, "N42_2012").read_text()
    assert polynomial in text
    path.write_text(text.replace(polynomial, calibration))
    return path


def listed(element, values):
    return f"<{element}>{' '.join(map(str, values))}</{element}>"


@pytest.mark.parametrize("given", [128, 129])
def test_a_list_of_edges(tmp_path, given):
    edges = 5 + 2 * np.arange(129) + np.arange(129) ** 2 / 256
    data = bl.read_counts(n42(tmp_path / "a.n42", listed("EnergyBoundaryValues", edges[:given])))
    np.testing.assert_array_equal(data.lower, edges[:-1])
    assert data.range[1] == pytest.approx(edges[-1], abs=0.01)


def test_deviation_pairs_move_the_centres(tmp_path):
    # Each pair says that the polynomial is low by that much at that true energy.
    energies, deviations = [10, 111, 264], [0, 1, 0]
    calibration = listed("CoefficientValues", [10, 2]) + listed("EnergyValues", energies)
    path = n42(tmp_path / "a.n42", calibration + listed("EnergyDeviationValues", deviations))
    data = bl.read_counts(path)
    centres = (data.lower + data.upper) / 2
    np.testing.assert_allclose(centres[[0, 50, 127]], energies, atol=0.02)


def test_calibration_points(tmp_path):
    data = bl.read_counts(mca(tmp_path / "a.mca"))
    assert (data.counts.tolist(), data.range) == (COUNTS.tolist(), pytest.approx((9, 265)))


def test_a_cut_off_file_is_refused(tmp_path):
    with pytest.raises(bl.DataError, match="cut off"):
        bl.read_counts(spe(tmp_path / "a.spe", calibration="", counts=COUNTS[:100]))


def peak(data, position, half_width):
    """The centre of a Gaussian on a line, by weighted least squares."""
    window = data.restrict((position - half_width, position + half_width))
    x, y = (window.lower + window.upper) / 2 - position, window.counts

    def model(x, height, centre, width, level, slope):
        return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + level + slope * x

    start = [np.ptp(y), 0, half_width / 4, y.min(), 0]
    return position + curve_fit(model, x, y, start, sigma=np.sqrt(y + 1))[0][1]


@pytest.mark.parametrize(
    ("name", "options", "total", "line", "half_width", "tolerance"),
    [
        ("kelp_hpge.Spe", {}, 2_279_915, 1460.82, 5, 0.03),
        ("kelp_hpge.chn", {}, 2_279_915, 1332.51, 5, 0.03),
        ("cave_background_hpge.spe", {}, 1_052_900, 1461.40, 5, 0.03),
        ("eu152_hpge.Spe", {}, 4_433_622, 344.83, 4, 0.03),
        ("ba133_source_640s_20100317.n42", {"detector": "A1"}, 305_570, 355.48, 4, 0.03),
        ("minix_20kV_15uA_sdd.mca", {}, 65_028_866, 9.73, 0.4, 0.01),
        ("ba133_cs137_csi.spe", {}, 166_239, 1093, 100, 4),
        ("lab_sources.cnf", {"calibration": "channels"}, 2_442_578, 712, 60, 2),
        ("cebr_counts.csv", {}, 1_637_739, 849, 50, 2),
    ],
)
def test_public_spectra(public_data, name, options, total, line, half_width, tolerance):
    data = bl.read_counts(public_data / "gamma" / name, **options)
    assert data.counts.sum() == total
    assert peak(data, line, half_width) == pytest.approx(line, abs=tolerance)


def test_public_oddities(public_data):
    assert bl.read_counts(public_data / "gamma/digibase_nai_badcal.spe").range == (-0.5, 1023.5)
    with pytest.raises(bl.DataError, match="8 detectors"):
        bl.read_counts(public_data / "gamma/background_20100317.n42")
