"""Small files in the formats of multichannel analysers."""

import numpy as np
import SpecUtils

COUNTS = np.arange(128.0) % 17 + 1


def spe(path, first=0, calibration="$MCA_CAL:\n2\n10 2 keV\n", counts=COUNTS):
    data = "".join(f"{count:.0f}\n" for count in counts)
    head = f"$SPEC_ID:\ntest\n$MEAS_TIM:\n90 100\n$DATA:\n{first} {first + 127}\n"
    path.write_text(head + data + calibration)
    return path


def written(path, file_format, samples=1):
    file = SpecUtils.SpecFile()
    for sample in range(1, samples + 1):
        record = SpecUtils.Measurement.new()
        record.setGammaCounts((COUNTS * sample).tolist(), 90.0, 100.0)
        record.setEnergyCalibration(SpecUtils.EnergyCalibration.fromPolynomial(128, [10.0, 2.0]))
        record.setSampleNumber(sample)
        file.addMeasurement(record, True)
    kind = SpecUtils.SaveSpectrumAsType[file_format]
    file.writeToFile(str(path), file.sampleNumbers(), file.detectorNames(), kind)
    return path


def mca(path):
    head = "<<PMCA SPECTRUM>>\nTAG - live_data\nGAIN - 2\nLIVE_TIME - 90\nREAL_TIME - 100\n"
    points = "<<CALIBRATION>>\nLABEL - keV\n0 10\n100 210\n"
    data = "".join(f"{count:.0f}\n" for count in COUNTS)
    path.write_text(f"{head}{points}<<DATA>>\n{data}<<END>>\n")
    return path
