"""A posterior in the layout that ArviZ reads."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from .belief import Variable
from .elements import labels

if TYPE_CHECKING:
    from .posterior import Posterior

_SAMPLE = ("chain", "draw")


def to_idata(posterior: "Posterior") -> xr.DataTree:
    """The groups ``posterior``, ``sample_stats`` and ``observed_data``, where they have content."""
    draws = posterior.marginals.draws()
    spectra = {n: each.data for n, each in posterior.spectra.items() if len(each.data.observations)}
    observed = {**posterior.observed, **{n: data.observations for n, data in spectra.items()}}
    described = {name: Variable(dims=(f"{name}_{data.item}",)) for name, data in spectra.items()}
    groups = {
        "posterior": group({n: draws[n] for n in posterior.variables}, posterior.variables),
        "sample_stats": group(posterior.sample_stats, {}),
        "observed_data": group(observed, described, leading=()),
    }
    return xr.DataTree.from_dict({name: each for name, each in groups.items() if each.data_vars})


def group(
    arrays: Mapping[str, np.ndarray],
    variables: Mapping[str, Variable],
    leading: tuple[str, ...] = _SAMPLE,
) -> xr.Dataset:
    """Arrays as a Dataset, with the variables' dimensions and labels where they have any."""
    # A dimension cannot share its name with a variable, nor appear twice in one.
    taken = {*arrays, *_SAMPLE}
    sample = tuple(f"{dim}_" if dim in arrays else dim for dim in leading)
    named, coords = {}, {}
    for name, array in arrays.items():
        variable = variables.get(name, Variable())
        dims = list(sample)
        for axis in range(np.ndim(array) - len(leading)):
            dim = variable.dims[axis] if axis < len(variable.dims) else None
            dims.append(
                dim if dim and dim not in taken and dim not in dims else f"{name}_dim_{axis}"
            )
            if known := labels(variable, axis):
                coords[dims[-1]] = _flat(known)
        coords |= {dim: np.arange(n) for dim, n in zip(sample, np.shape(array), strict=False)}
        named[name] = dims, array
    # Coordinates first, or netCDF must unlink every variable from them and link it again.
    return xr.Dataset(coords=coords, attrs={"inference_library": "bayeslogic"}).assign(named)


def _flat(known: list[object]) -> np.ndarray:
    plain = all(isinstance(label, int | float | np.number) for label in known)
    return np.array(known if plain else [str(label) for label in known])
