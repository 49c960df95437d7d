"""Format version 1: a posterior as a JSON record and named groups of arrays, and back.

A posterior has ArviZ's groups ``posterior``, ``sample_stats``, ``observed_data`` and
``constant_data``, and beside them ``belief`` and ``spectra/<i>/{data,prediction}``, where alone the
spectra are. A comparison has one posterior under each ``models/<i>/``, and a model average has its
models' beliefs under ``parts/<i>/``.
"""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from bayeslogic import data
from bayeslogic.beliefs import times
from bayeslogic.beliefs.angles import principal, recentred
from bayeslogic.beliefs.averaged import AveragedBelief
from bayeslogic.beliefs.belief import Belief, Variable
from bayeslogic.beliefs.draws import Draws
from bayeslogic.beliefs.grid import Grid
from bayeslogic.beliefs.idata import group, other_groups
from bayeslogic.beliefs.posterior_base import PosteriorBase
from bayeslogic.beliefs.tables import Tables
from bayeslogic.results.spectra import StoredSpectrum
from bayeslogic.results.storage import Groups, Record, fields_of

_BELIEFS: dict[str, type[Belief]] = {Draws.kind: Draws, Tables.kind: Tables, Grid.kind: Grid}
_POSTERIOR_FIELDS = ("method", "seed", "checks", "compression_error", "log_z", "withheld")


def pack_posterior(posterior: PosteriorBase, groups: Groups, at: str) -> Record:
    """The record. The arrays are added to ``groups``, under names that begin with ``at``."""
    groups |= {at + n: times.storable(each) for n, each in other_groups(posterior, {}).items()}
    for i, spectrum in enumerate(posterior.spectra.values()):
        groups[f"{at}spectra/{i}/data"] = spectrum.data.to_dataset()
        groups[f"{at}spectra/{i}/prediction"] = spectrum.predict()
    return {
        "fields": fields_of(posterior, _POSTERIOR_FIELDS),
        **_pack_variables(posterior),
        "spectra": list(posterior.spectra),
        "pressed": {name: dict(each.at_bound) for name, each in posterior.spectra.items()},
        "best_fit": posterior.best_fit,
        "belief": _pack_belief(posterior.belief, posterior.variables, groups, at),
    }


def unpack_posterior(record: Record, groups: Groups, at: str) -> dict[str, Any]:
    """The fields of the posterior that was packed."""
    variables = _unpack_variables(record, "variables")
    spectra = {
        name: StoredSpectrum(
            data.from_dataset(groups[f"{at}spectra/{i}/data"]),
            groups[f"{at}spectra/{i}/prediction"],
            record.get("pressed", {}).get(name, {}),
        )
        for i, name in enumerate(record["spectra"])
    }
    stats, observed, constants = (
        {str(name): array.values for name, array in groups.get(at + key, xr.Dataset()).items()}
        for key in ("sample_stats", "observed_data", "constant_data")
    )
    return dict(
        belief=_unpack_belief(record["belief"], variables, groups, at),
        variables=variables,
        sample_stats=stats,
        observed=observed,
        constants=constants,
        data_variables=_unpack_variables(record, "data_variables"),
        spectra=spectra,
        best_fit=tuple(record["best_fit"]) if record.get("best_fit") else None,
        **record["fields"],
    )


def _pack_variables(posterior: PosteriorBase) -> Record:
    record: Record = {"times": {}}
    for key in ("variables", "data_variables"):
        record[key] = {}
        for name, variable in getattr(posterior, key).items():
            coords = {dim: list(labels) for dim, labels in variable.coords.items()}
            record[key][name] = fields_of(variable) | {"coords": coords}
            record["times"] |= {
                d: times.kind_of(coords[d]) for d in coords.keys() - record["times"]
            }
    return record


def _unpack_variables(record: Record, key: str) -> dict[str, Variable]:
    kinds, variables = record.get("times", {}), {}
    for name, fields in record.get(key, {}).items():
        coords = {
            dim: times.from_text(labels, kinds[dim]) if kinds.get(dim) else labels
            for dim, labels in fields["coords"].items()
        }
        tuples = {field: tuple(fields[field]) for field in ("shape", "dims", "states")}
        variables[name] = Variable(**fields | tuples | {"coords": coords})
    return variables


def _pack_belief(
    belief: Belief, variables: Mapping[str, Variable], groups: Groups, at: str
) -> Record:
    groups[f"{at}posterior"] = times.storable(
        group(recentred(belief, variables).draws(), variables)
    )
    if (rest := belief.to_dataset()).variables or rest.attrs:
        groups[f"{at}belief"] = rest
    parts = belief.parts if isinstance(belief, AveragedBelief) else {}
    return {
        "kind": belief.kind,
        "names": list(belief.draws()),
        "parts": {i: _pack_belief(p, {}, groups, f"{at}parts/{i}/") for i, p in parts.items()},
    }


def _unpack_belief(
    record: Record, variables: Mapping[str, Variable], groups: Groups, at: str
) -> Belief:
    stored = groups[f"{at}posterior"]
    draws = principal({name: stored[name].values for name in record["names"]}, variables)
    rest = groups.get(f"{at}belief", xr.Dataset())
    if record["kind"] != AveragedBelief.kind:
        return _BELIEFS[record["kind"]].from_dataset(rest, draws)
    parts = {
        int(i): _unpack_belief(p, {}, groups, f"{at}parts/{i}/") for i, p in record["parts"].items()
    }
    return AveragedBelief.from_dataset(rest, draws, parts)
