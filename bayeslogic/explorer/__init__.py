"""``explore``: a whole posterior that follows the mouse, in a notebook."""

import inspect
import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import pymc as pm

from bayeslogic import interrupts
from bayeslogic.errors import BayesLogicError
from bayeslogic.explorer.factory_state import FactoryState
from bayeslogic.explorer.spectrum_state import SpectrumState
from bayeslogic.spectrum.spectrum import SpectrumData

if TYPE_CHECKING:
    from bayeslogic.explorer.views.frame import Explorer


def explore(
    subject: SpectrumData | str | os.PathLike[str] | Callable[..., pm.Model],
    /,
    *,
    seed: int | None = None,
    **options: Any,
) -> "Explorer":
    """Fit a spectrum by clicking, or move a factory's arguments with sliders, in a notebook.

    Parameters
    ----------
    subject
        ``Events``, ``Counts``, ``Measurements`` or a file of them; or a factory of models.
    seed
        Used for every fit, so that ``code`` gives the same numbers.
    options
        For a spectrum, where to start: ``range``, and ``peaks``, ``shape``, ``background`` and
        ``priors`` as for ``models.spectral_fit``; for a file, also its reader's keywords. For a
        factory, its arguments: a tuple ``(low, high)`` makes a slider, and any other value is
        passed as it is.

    Returns
    -------
    Explorer
        A widget. ``.result`` is its ``Posterior``, ``.code`` is a script that reproduces it, and
        ``.state`` does from Python whatever the controls do.
    """
    if not all(map(find_spec, ("anywidget", "plotly"))):
        raise BayesLogicError(
            "The explorer needs the extra 'notebook'. In a clone of bayeslogic, "
            'run: pip install ".[notebook]"'
        )
    with interrupts.guarded():
        from bayeslogic.explorer.views.factory_controls import FactoryExplorer
        from bayeslogic.explorer.views.spectrum_controls import SpectrumExplorer

    caller = inspect.stack(context=0)[1].frame
    variables = {**caller.f_globals, **caller.f_locals}
    if callable(subject):
        return FactoryExplorer(FactoryState(subject, options, seed=seed, variables=variables))
    return SpectrumExplorer(SpectrumState(subject, seed=seed, variables=variables, **options))
