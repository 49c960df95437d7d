"""nutpie's compiled model, its raw trace and its ways of failing."""

from collections.abc import Callable
from typing import Any

import numpy as np

_STATISTICS = "logp", "diverging", "energy", "depth", "n_steps", "step_size", "mean_tree_accept"


class Breakdown(Exception):
    """The sampler could not run."""


def sample(
    callbacks: tuple[Any, Any],
    user_data: np.ndarray,
    held: object,
    size: int,
    start: Callable[[int], np.ndarray],
    report: Callable[[float], None],
    **options: Any,
) -> tuple[np.ndarray, dict[str, np.ndarray], list[str]]:
    """Draws by chain, their statistics, and the message of each divergence.

    ``callbacks`` are the C functions that evaluate and expand a point, and ``held`` is what they
    read. ``report`` is given the share that is done, ten times a second, and may raise.
    """
    import nutpie
    import pyarrow
    from nutpie.compile_pymc import CompiledPyMCModel

    done = [0.0]

    def note(chains: list[Any]) -> None:
        done[0] = sum(each.finished_draws / each.total_draws for each in chains) / len(chains)

    model = CompiledPyMCModel(
        dims={},
        compiled_logp_func=callbacks[0],
        compiled_expand_func=callbacks[1],
        initial_point_func=start,
        shared_data={"kept alive": held},
        shared_var_keys={},
        user_data=user_data,
        n_expanded=size,
        shape_info=(["z"], [slice(0, size)], [(size,)]),
        logp_func=None,
        expand_func=None,
        _n_dim=size,
        _shapes={"z": (size,)},
        _coords=None,
    )
    quiet = {"progress_bar": False, "progress_callback": note}
    sampler = nutpie.sample(model, **options, **quiet, blocking=False, return_raw_trace=True)
    draws, stats = (
        [pyarrow.record_batch(batch).slice(options["tune"]) for batch in batches]
        for batches in _awaited(sampler, lambda: report(done[0])).get_arrow_trace()
    )
    return (
        np.array([each["z"].flatten().to_numpy().reshape(len(each), -1) for each in draws]),
        {n: np.array([b[n].to_numpy(zero_copy_only=False) for b in stats]) for n in _STATISTICS},
        [m for each in stats for m in each["divergence_message"].drop_null().to_pylist()],
    )


def _awaited(sampler: Any, report: Callable[[], None]) -> Any:
    try:
        while True:
            try:
                return sampler.wait(timeout=0.1)
            except TimeoutError:
                continue
            finally:
                report()
    except RuntimeError as error:
        raise Breakdown(f"NUTS could not run ({str(error).splitlines()[0]})") from error
    except BaseException as error:
        # Rust's panics have no class that could be imported.
        if type(error).__name__ == "PanicException":
            raise Breakdown("NUTS broke down, as it does on an improper posterior") from None
        # nutpie's own waiting would turn Ctrl-C into a short, unchecked result.
        sampler.cancel()
        raise
