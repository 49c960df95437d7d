"""A histogram as a shape."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from bayeslogic.errors import InputError
from bayeslogic.shapes.base import Shape, Span, table


class Template(Shape):
    """A histogram, such as a simulation's: constant within each bin, and zero outside them all.

    Parameters
    ----------
    counts, edges
        The contents, which need not be whole numbers, and one more edge.
    errors
        For a template made from a finite sample: each content's standard deviation, or "poisson"
        for unweighted entries. The true contents then become unknowns, with gamma priors of that
        mean and deviation, as in Barlow and Beeston's method. A sample cannot show that nothing
        falls in an empty bin, so each counts as up to half an entry; all together, as no more
        than the bins with a single entry, and a half.
    name
        The name of those unknowns, which are the true contents over the given ones.

    Attributes
    ----------
    contents
        The true contents. Use their sum in the yield to carry the error of the normalisation too.

    Examples
    --------
    >>> share = Template([2, 4, 6], [0, 1, 2, 3]).probabilities([0.5, 1, 2, 2.5], range=(0.5, 2.5))
    >>> share.eval(mode="FAST_COMPILE") * 8
    array([1., 4., 3.])
    """

    can_underflow = True

    def __init__(
        self,
        counts: ArrayLike,
        edges: ArrayLike,
        errors: ArrayLike | str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._counts = table("A template's counts", counts, "non-negative")
        self._edges = table("A template's edges", edges, "increasing", len(self._counts) + 1)
        if not self._counts.any():
            raise InputError("A template needs a bin with a positive content, but it has none.")
        self.contents = (
            pytensor.shared(self._counts) if errors is None else self._unknown(errors, name)
        )
        self._fixed_edges = pytensor.shared(self._edges)
        zero = pt.zeros(1, "float64")
        heights = self.contents / pytensor.shared(np.diff(self._edges))
        self._heights = pt.concatenate([zero, heights, zero])

    def _unknown(self, errors: ArrayLike | str, name: str | None) -> TensorVariable:
        if not name or pm.Model.get_context(error_if_none=False) is None:
            raise InputError(
                "A template with errors declares unknowns: make it inside `with pm.Model():`, and "
                "give them a name, as in Template(counts, edges, errors='poisson', name='zz')."
            )
        counts, filled = self._counts, self._counts > 0
        if isinstance(errors, str) and errors == "poisson":
            errors = np.sqrt(counts)
        deviations = table("A template's errors", errors, "non-negative", len(counts))
        if not deviations[filled].all():
            first = int(np.argmax(filled & (deviations == 0)))
            raise InputError(f"Each filled bin needs a positive error, but bin {first} has none.")
        entries = np.full(len(counts), 0.5)
        entries[filled] = (counts[filled] / deviations[filled]) ** 2
        weight = np.sum(deviations**2) / counts.sum()
        # Good-Turing estimate: the unseen mass is about that of the bins with one event.
        missed = np.sum(entries[filled] < 1.5) + 0.5
        unseen = weight * min(0.5, missed / max(int(np.sum(~filled)), 1))
        return pm.Gamma(name, entries, entries) * np.where(filled, counts, unseen)

    @property
    def breaks(self) -> np.ndarray:
        return self._edges

    def check_range(self, low: float, high: float) -> None:
        if not self._counts[(self._edges[1:] > low) & (self._edges[:-1] < high)].any():
            raise InputError(
                f"A template must have some content in the range, {low:g} to {high:g}, but this "
                f"one, from {self._edges[0]:g} to {self._edges[-1]:g}, has none. Check its units."
            )

    def kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        # A point on an edge belongs to the bin above it, but for the upper end of the range.
        above, below = (pt.searchsorted(self._fixed_edges, x, side=s) for s in ("right", "left"))
        is_end = pt.eq(x, span.high) | pt.eq(x, self._fixed_edges[-1])
        return self._heights[pt.switch(is_end, below, above)]

    def log_kernel(self, x: TensorVariable, span: Span) -> TensorVariable:
        height = self.kernel(x, span)
        return pt.switch(height > 0, pt.log(pt.switch(height > 0, height, 1.0)), -np.inf)

    def areas(self, edges: TensorVariable, span: Span) -> TensorVariable:
        # Piece by piece, since differences of a running sum would lose the faint bins.
        cuts = pt.sort(pt.concatenate([edges, pt.clip(self._fixed_edges, edges[0], edges[-1])]))
        own = pt.searchsorted(self._fixed_edges, cuts[:-1], side="right")
        bins = pt.searchsorted(edges[1:-1], cuts[:-1], side="right")
        pieces = self._heights[own] * (cuts[1:] - cuts[:-1])
        return pt.inc_subtensor(pt.zeros_like(edges[1:])[bins], pieces)
