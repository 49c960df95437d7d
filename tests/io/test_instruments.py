import gzip
import struct

import numpy as np
import pytest
from instrument_files import COUNTS, mca, spe, written
from scipy.optimize import curve_fit

import bayeslogic as bl
from bayeslogic.io import read_spectrum


@pytest.mark.parametrize("name", ["a.dat", "a.Spe", "a.spc.gz"])
@pytest.mark.parametrize(
    ("file_format", "first_edge"),
    [
        *((name, 9) for name in ("SpeIaea", "Chn", "SpcBinaryInt", "SpcBinaryFloat", "SpcAscii")),
        *((name, 10) for name in ("N42_2006", "N42_2012", "Pcf", "Uri")),
        ("Cnf", 11),
    ],
)
def test_a_format_is_known_by_its_content_and_keeps_its_convention(
    tmp_path, name, file_format, first_edge
):
    path = written(tmp_path / name, file_format)
    if name.endswith(".gz"):
        path.write_bytes(gzip.compress(path.read_bytes()))
    data = read_spectrum(path)
    np.testing.assert_array_equal(data.counts, COUNTS)
    np.testing.assert_allclose(data.edges, first_edge + 2 * np.arange(129))
    assert (data.unit, data.live_time) == ("keV", 90)
    with pytest.raises(bl.DataError, match="as counts"):
        bl.read_events(path)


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


def test_deviation_pairs_move_the_edges(tmp_path):
    # Each pair says that the polynomial is low by that much at that true energy.
    energies, deviations = [10, 111, 264], [0, 1, 0]
    calibration = listed("CoefficientValues", [10, 2]) + listed("EnergyValues", energies)
    path = n42(tmp_path / "a.n42", calibration + listed("EnergyDeviationValues", deviations))
    data = bl.read_counts(path)
    np.testing.assert_allclose(data.lower[[0, 50, 127]], energies, atol=0.02)


def test_calibration_points(tmp_path):
    data = bl.read_counts(mca(tmp_path / "a.mca"))
    assert (data.counts.tolist(), data.range) == (COUNTS.tolist(), pytest.approx((9, 265)))


@pytest.mark.parametrize("encoding", ["utf_8", "utf_8_sig", "utf_16", "utf_16_be"])
def test_a_spe_file_in_any_encoding_is_whole_or_refused(tmp_path, encoding):
    text = spe(path := tmp_path / "a.spe").read_text()
    path.write_text(text, encoding)
    assert bl.read_counts(path).range == (9, 265)
    for end in (len(text) // 2, text.index("2\n10 2"), text.index(" 2 keV")):
        path.write_text(text[:end], encoding)
        with pytest.raises(bl.DataError, match=r"cut off"):
            bl.read_counts(path)


@pytest.mark.parametrize(
    ("calibration", "centres", "unit"),
    [
        ("$MCA_CAL:\n3\n0 0.003 0 MeV\n", [0, 0.003], "MeV"),
        ("$MCA_CAL:\n3\n5600 3 0 keV\n", [5600, 5603], "keV"),
        ("$ENER_FIT:\n0 3\n$MCA_CAL:\n3\n0 0 0\n", [0, 3], "keV"),
        ("$MCA_CAL:\n2\n1 4\n$ENER_FIT:\n0 3\n", [1, 5], "keV"),
        ("$ENER_FIT:\n\n$MCA_CAL:\n2\n1,5 2,5keV\n", [1.5, 4], "keV"),
        ("$ENER_DATA:\n2\n10 35\n100 305\n", [5, 8], "keV"),
        ("$ENER_FIT:\n0 0\n$ENER_DATA:\n0\n", [0, 1], ""),
    ],
)
def test_every_calibration_of_a_spe_file(tmp_path, calibration, centres, unit):
    data = bl.read_counts(spe(tmp_path / "a.spe", calibration=calibration))
    np.testing.assert_allclose((data.lower + data.upper)[:2] / 2, centres, atol=1e-9)
    assert data.unit == unit


def with_coefficients(path, file_format, *coefficients):
    if file_format == "SpeIaea":
        return spe(path, calibration=f"$MCA_CAL:\n3\n{' '.join(map(str, coefficients))}\n")
    if file_format == "N42_2012":
        return n42(path, listed("CoefficientValues", coefficients))
    old, new = struct.pack("<3f", 10, 2, 0), struct.pack("<3f", *coefficients)
    path.write_bytes(written(path, file_format).read_bytes().replace(old, new))
    return path


@pytest.mark.parametrize("file_format", ["SpeIaea", "N42_2012", "Chn", "SpcBinaryInt"])
def test_only_a_file_without_a_calibration_stays_in_channels(tmp_path, file_format):
    path = with_coefficients(tmp_path / "a", file_format, 0, 3, -0.0125)
    with pytest.raises(bl.DataError, match=r"cannot be used.* calibration='channels'"):
        bl.read_counts(path)
    assert bl.read_counts(path, calibration="channels").range == (-0.5, 127.5)
    path = with_coefficients(tmp_path / "b", file_format, 0, 0, 0)
    assert bl.read_counts(path).range == (-0.5, 127.5)


@pytest.mark.parametrize("file_format", ["Chn", "SpcBinaryInt"])
def test_the_large_offset_of_an_alpha_spectrum(tmp_path, file_format):
    path = with_coefficients(tmp_path / "a", file_format, 5600, 2, 0)
    assert bl.read_counts(path).range == (5599, 5855)


def test_the_times_in_a_tka_file_are_no_counts(tmp_path):
    np.savetxt(path := tmp_path / "a.TKA", [90, 100, *COUNTS[2:]], fmt="%d")
    data = read_spectrum(path)
    assert data.counts.tolist() == COUNTS[2:].tolist()
    assert (data.range, data.live_time) == ((1.5, 127.5), 90)


def test_a_scale_that_the_library_assumes_is_not_used(tmp_path):
    path = written(tmp_path / "a.dat", "ExploraniumGr130v0")
    assert bl.read_counts(path).label == "Channel"
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(bl.DataError, match="cut off"):
        bl.read_counts(path)


@pytest.mark.parametrize("first", [0, 1])
def test_phd(tmp_path, first):
    rows = [f"{first + i} {' '.join(map(str, COUNTS[i : i + 4]))}\n" for i in range(0, 128, 4)]
    head = "BEGIN IMS2.0\n#Acquisition\n2020/01/02 03:04:05.0 100 90\n"
    head += "#g_Energy\n30 10 0.1\n210 100 0.1\n#g_Resolution\n30 1 0.1\n#g_Spectrum\n128 2700\n"
    (path := tmp_path / "a.txt").write_text(head + "".join(rows) + "#Comment\nSTOP\n")
    data = bl.read_counts(path)
    assert data.counts.tolist() == COUNTS.tolist()
    assert data.range == pytest.approx((9 + 2 * first, 265 + 2 * first))
    path.write_text(head + "".join(rows[:-1]))
    with pytest.raises(bl.DataError, match="cut off"):
        bl.read_counts(path)


def test_radiacode(tmp_path):
    points = "".join(f"<DataPoint>{count:.0f}</DataPoint>\n" for count in np.tile(COUNTS, 8))
    text = (
        '<?xml version="1.0"?><ResultDataFile><FormatVersion>120920</FormatVersion><ResultDataList>'
        "<ResultData><DeviceConfigReference><Name>RadiaCode-102</Name></DeviceConfigReference>"
        "<EnergySpectrum><NumberOfChannels>1024</NumberOfChannels><EnergyCalibration><Coefficients>"
        "<Coefficient>10</Coefficient><Coefficient>2</Coefficient></Coefficients>"
        "</EnergyCalibration><MeasurementTime>90</MeasurementTime>"
        f"<Spectrum>{points}</Spectrum></EnergySpectrum></ResultData></ResultDataList></ResultDataFile>"
    )
    (path := tmp_path / "a.xml").write_text(text)
    data = read_spectrum(path)
    assert (data.counts.sum(), data.range, data.live_time) == (8 * COUNTS.sum(), (9, 2057), 90)
    for damaged in (text[:-500], text.replace("<DataPoint>5</DataPoint>", "", 1)):
        path.write_text(damaged)
        with pytest.raises(bl.DataError, match="cut off"):
            read_spectrum(path)


def test_lsrm(tmp_path):
    head = b"SHIFR=a\r\nMEASBEGIN=02-01-20 03:04:05\r\nTLIVE=90\r\nTREAL=100\r\nENERGY=1,10,2\r\n"
    content = head + b"SPECTRSIZE=128\r\nSPECTR=" + COUNTS.astype("<i4").tobytes()
    (path := tmp_path / "a.spe").write_bytes(content)
    data = bl.read_counts(path)
    assert (data.counts.tolist(), data.range) == (COUNTS.tolist(), (9, 265))
    path.write_bytes(content[:-8])
    with pytest.raises(bl.DataError, match="cut off"):
        bl.read_counts(path)


@pytest.mark.parametrize("make", [spe, mca, lambda path: written(path, "N42_2012")])
def test_files_that_were_joined_do_not_lose_a_spectrum(tmp_path, make):
    path = make(tmp_path / "a")
    path.write_text(path.read_text() * 2)
    with pytest.raises(bl.DataError, match="more spectra"):
        bl.read_counts(path)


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
        ("ba133_source_640s_20100317.n42", {"detector": "A1"}, 305_570, 355.57, 4, 0.03),
        ("minix_20kV_15uA_sdd.mca", {}, 65_028_866, 9.73, 0.4, 0.01),
        ("ba133_cs137_csi.spe", {}, 166_239, 1093, 100, 4),
        ("lab_sources.cnf", {"calibration": "channels"}, 2_442_578, 712, 60, 2),
        ("am241_radiacode.xml", {}, 306_058, 59.5, 20, 2),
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


def test_other_xml(write):
    counts = [int(count) for count in np.tile(COUNTS, 4)]
    points = (
        "<channelA>0</channelA><energyA>10</energyA><channelB>100</channelB><energyB>210</energyB>"
    )
    labzy = (
        f"<nanoMCA><spectrum>{listed('data', counts)}</spectrum><time><real>100</real>"
        f"<live>90</live></time><calibration>{points}</calibration></nanoMCA>"
    )
    data = read_spectrum(write(labzy))
    assert (data.counts.tolist(), data.range, data.live_time) == (counts, (9, 1033), 90)
    with pytest.raises(bl.DataError, match=r"No spectrum .* as XML"):
        read_spectrum(write("<html><body>\n1\n2\n3\n</body></html>"))
