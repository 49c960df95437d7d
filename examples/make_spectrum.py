"""Write spectrum.csv: simulated events from a line over a falling background."""

from pathlib import Path

import numpy as np
from scipy import stats

RANGE = 100.0, 160.0
LINE = {"yield": 150, "position": 125.0, "width": 1.5}
BACKGROUND = {"yield": 1850, "rate": 0.03}


def energies() -> np.ndarray:
    rng = np.random.default_rng(1)
    low, high = RANGE
    scale = 1 / BACKGROUND["rate"]
    falling = stats.truncexpon((high - low) / scale, low, scale)
    line = rng.normal(LINE["position"], LINE["width"], rng.poisson(LINE["yield"]))
    background = falling.rvs(rng.poisson(BACKGROUND["yield"]), random_state=rng)
    return rng.permutation(np.concatenate([line, background]))


if __name__ == "__main__":
    path = Path(__file__).with_name("spectrum.csv")
    np.savetxt(path, energies(), fmt="%.4f", header="Energy [keV]", comments="")
