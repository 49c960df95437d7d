"""How far to list an unbounded count that is summed out beside continuous unknowns."""

from collections.abc import Mapping

import numpy as np

from bayeslogic.backend.program import Program
from bayeslogic.errors import TooLargeError
from bayeslogic.inference.mixed import Marginal
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.forward import prior_values
from bayeslogic.model.terms import bounds, data_of

_SHORTEST = 32
_USUAL_LONE, _USUAL = 2048, 128
"""A longer list is made only once the posterior is known to need it."""
_NEGLIGIBLE_NATS = 1e-4


def first_reach(blueprint: Blueprint) -> dict[str, int]:
    """Past the prior's draws where that is cheap, and well past any count in the data."""
    names = [name for name in blueprint.discrete if bounds(name, blueprint.free[name])[1] is None]
    if not names:
        return {}
    data = data_of(blueprint, Program(blueprint.shared)).values()
    seen = max((abs(each).max(initial=0) for each in data if each.dtype.kind == "i"), default=0)
    drawn, reach = prior_values(blueprint, 1000), {}
    for name in names:
        usual = _USUAL if blueprint.free[name].ndim or names[1:] else _USUAL_LONE
        wanted = max(min(2.0 * abs(drawn[name]).max(), usual), 4.0 * seen, _SHORTEST)
        # Round lengths, so that other numbers in the same model compile nothing.
        reach[name] = 2 ** int(np.ceil(np.log2(wanted))) - 1
    return reach


def lengthened(marginal: Marginal, draws: Mapping[str, np.ndarray]) -> Marginal:
    """``marginal`` if its lists hold the posterior of these continuous draws; else a longer one."""
    if not marginal.reach:
        return marginal
    some = {name: each[:: 1 + len(each) // 256] for name, each in draws.items()}
    needed = longest = marginal
    while True:
        drawn = longest.states(some, np.random.default_rng(0))
        short = [n for n, reach in longest.reach.items() if abs(drawn[n]).max() > 0.75 * reach]
        totals, listed = longest.log_totals(some)
        # While some of the prior is unlisted, the likelihood may have another peak out there.
        if not short and listed.min() > -_NEGLIGIBLE_NATS:
            return needed
        doubled = {name: 2 * longest.reach[name] + 1 for name in short or longest.reach}
        try:
            longest = Marginal(longest.original, {**longest.reach, **doubled})
        except TooLargeError:
            if not short:
                return needed
            raise TooLargeError(
                f"{short[0]!r} can be summed over its first {longest.reach[short[0]]:,} states, "
                "but its posterior reaches further. Treat so large a count as continuous."
            ) from None
        if (longest.log_totals(some)[0] - totals).max() > _NEGLIGIBLE_NATS:
            needed = longest
