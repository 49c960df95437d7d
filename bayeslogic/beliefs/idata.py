"""A posterior in the layout that ArviZ reads."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayeslogic.beliefs import times
from bayeslogic.beliefs.belief import Variable
from bayeslogic.beliefs.elements import labels
from bayeslogic.beliefs.posterior_base import PosteriorBase
from bayeslogic.data import Data

_SAMPLE = ("chain", "draw")
# pm.sample gives the first names with nutpie. PyMC's own sampler and ArviZ have the second.
_OTHER_NAMES = {"logp": "lp", "depth": "tree_depth", "mean_tree_accept": "acceptance_rate"}


def to_idata(posterior: PosteriorBase) -> xr.DataTree:
    """The groups that ``pm.sample`` gives, where they have content."""
    draws = posterior.marginals.draws()
    groups = {
        "posterior": group({n: draws[n] for n in posterior.variables}, posterior.variables),
        **other_groups(posterior, {name: each.data for name, each in posterior.spectra.items()}),
    }
    return xr.DataTree.from_dict({name: each for name, each in groups.items() if each.data_vars})


def other_groups(posterior: PosteriorBase, spectra: Mapping[str, Data]) -> dict[str, xr.Dataset]:
    """The sampler's statistics and the data, with these spectra among them."""
    stats, observed = dict(posterior.sample_stats), dict(posterior.observed)
    stats |= {other: stats[name] for name, other in _OTHER_NAMES.items() if name in stats}
    described = dict(posterior.data_variables)
    for name, data in spectra.items():
        if len(values := data.observations):
            observed[name], described[name] = values, Variable(dims=(f"{name}_{data.item}",))
    groups = {
        "sample_stats": group(stats, {}),
        "observed_data": group(observed, described, leading=()),
        "constant_data": group(posterior.constants, described, leading=()),
    }
    return {name: each for name, each in groups.items() if each.data_vars}


def group(
    arrays: Mapping[str, np.ndarray],
    variables: Mapping[str, Variable],
    leading: tuple[str, ...] = _SAMPLE,
) -> xr.Dataset:
    """Arrays as a Dataset, with the variables' dimensions and labels where they have any."""
    # A dimension cannot share its name with a variable, nor appear twice in one.
    taken = {*arrays, *_SAMPLE}
    sample = tuple(f"{dim}_" if dim in arrays else dim for dim in leading)
    named, coords, sizes = {}, {}, dict[str | None, int]()
    for name, array in arrays.items():
        variable = variables.get(name, Variable())
        dims = list(sample)
        for axis, size in enumerate(np.shape(array)[len(leading) :]):
            dim = variable.dims[axis] if axis < len(variable.dims) else None
            is_free = dim not in taken and dim not in dims and sizes.setdefault(dim, size) == size
            dims.append(dim if dim and is_free else f"{name}_dim_{axis}")
            if len(known := labels(variable, axis)) == size > 0:
                coords[dims[-1]] = _flat(known)
        coords |= {dim: np.arange(n) for dim, n in zip(sample, np.shape(array), strict=False)}
        named[name] = dims, array
    # Coordinates first, or netCDF must unlink every variable from them and link it again.
    return xr.Dataset(coords=coords, attrs={"inference_library": "bayeslogic"}).assign(named)


def _flat(known: list[object]) -> ArrayLike:
    if (index := times.as_index(known)) is not None:
        return index
    plain = all(isinstance(label, int | float | np.number) for label in known)
    return np.array(known if plain else [str(label) for label in known])
