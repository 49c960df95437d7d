"""The same fit on many data sets."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from bayeslogic.errors import InputError
from bayeslogic.inference.infer import EFFECTIVE_DRAWS
from bayeslogic.studies.fitting import Factories, Fitting, Signed
from bayeslogic.studies.running import Location, tabulate


def study(
    factory: Factories,
    datasets: Iterable[Any] | Mapping[Any, Any],
    *,
    executor: Any = None,
    seed: int | None = None,
    checkpoint: Location = None,
    names: str | Sequence[str] | None = None,
    prob: float = 0.9,
    precision: float = 0.01,
    effective_draws: int = EFFECTIVE_DRAWS,
    compress: bool = True,
) -> pd.DataFrame:
    """Fit each of many data sets, and tabulate the results.

    Parameters
    ----------
    factory
        A function from a data set to a ``pm.Model``. A dict of such functions by name, or one
        that returns a dict of models, also gives the odds of the first against the others.
    datasets
        Whatever the factory takes, in a list or a dict. Positions or keys label the rows.
    executor
        A ``dask.distributed.Client`` or a ``concurrent.futures`` executor. By default, a process
        on each core.
    seed
        The same seed gives the same table on any executor. It is kept in ``table.attrs["seed"]``.
    checkpoint
        A file that keeps each finished fit. Called again, the study does only the others.
    names
        The variables to tabulate, of the first model; by default, all of up to 100 elements.
        With ``[]``, only odds are computed.
    prob
        What the intervals and the upper limits hold.
    precision, effective_draws, compress
        As for ``compare`` and ``infer``.

    Returns
    -------
    DataFrame
        A row for each data set: ``<name>_mean``, ``_sd``, ``_lower``, ``_upper`` and
        ``_upper_limit``; the checks; with rivals, ``log_odds`` and ``<model>_probability``; the
        fit's own ``seed``; and ``error``, which is missing unless the fit failed.

    Examples
    --------
    >>> import pymc as pm
    >>> def coin(heads):
    ...     with pm.Model() as model:
    ...         pm.Binomial("heads", 10, pm.Uniform("bias"), observed=heads)
    ...     return model
    >>> study(coin, {"penny": 8})["bias_mean"].round(3).to_dict()
    {'penny': 0.75}
    """
    listed = None if names is None else [names] if isinstance(names, str) else list(names)
    fitting = Fitting(factory, listed, prob, precision, effective_draws, compress)
    keyed = _keyed(datasets)
    identity = partial(fitting.identity, zip(keyed.values()), most=1)
    if checkpoint is None:
        return tabulate(fitting, keyed, identity, executor, seed, None)
    task = Signed(fitting)
    return tabulate(task, keyed, identity, executor, seed, checkpoint, task.is_stale)


def _keyed(datasets: Iterable[Any] | Mapping[Any, Any]) -> dict[Any, Any]:
    if isinstance(datasets, str | pd.DataFrame) or not isinstance(datasets, Iterable):
        raise InputError(
            f"datasets is a list or a dict of data sets, but it is one {type(datasets).__name__}."
        )
    keyed = dict(
        datasets.items() if isinstance(datasets, Mapping | pd.Series) else enumerate(datasets)
    )
    if not keyed:
        raise InputError("A study needs at least one data set, but there are none.")
    if isinstance(datasets, pd.Series) and len(keyed) < len(datasets):
        raise InputError("Each data set needs a label of its own, but the Series repeats some.")
    return keyed
