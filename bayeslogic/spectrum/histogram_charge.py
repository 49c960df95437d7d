"""What the search adds to a likelihood while a histogram stands in for the events.

A peak is charged for what the bins' centres see of it, so that it gains nothing by sitting on one.
A floor, which smooth curves stay above, keeps it from hiding between two. For events themselves
the charge is exactly zero, and PyMC's density does not have it.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayeslogic.spectrum.intensity import as_input


class HistogramCharge:
    """``density`` is the intensity at ``count`` points, and ``expected`` its integral.

    Attributes
    ----------
    widths, least_share
        The inputs: the bins' widths, and how much of a smooth curve their centres are sure to see.
    """

    def __init__(self, density: TensorVariable, expected: TensorVariable, count: int) -> None:
        self.widths, self.least_share = as_input(np.broadcast_to(0.0, count)), as_input(1.0)
        apparent, floor = pt.sum(self.widths * density), expected * self.least_share
        self.nats = pt.switch(apparent > floor, apparent, floor) - expected
