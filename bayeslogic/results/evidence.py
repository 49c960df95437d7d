"""How well a model explains the data."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

from bayeslogic.results.display import Block, Summarised, Summary, check_notes, log_number
from bayeslogic.results.spectra import judged
from bayeslogic.results.storage import Groups, Record, Saveable, fields_of


@dataclass(repr=False)
class Evidence(Summarised, Saveable):
    """The probability of the data under a model, averaged over its prior.

    Attributes
    ----------
    log_z
        Its natural logarithm.
    error
        One standard deviation of the numerical error of ``log_z``.
    method
        The engine that ran.
    priors
        The prior of each unknown, in words. The evidence depends on them.
    max_log_likelihood
        The log likelihood of the best fit.
    goodness
        Of the fit to each spectrum, by name: ``p_value``, ``deviance``, ``dof``, the
        ``statistic`` that decided, and the ``verdict``.
    """

    log_z: float
    error: float
    method: str
    _: KW_ONLY
    seed: int
    checks: Mapping[str, float] = field(default_factory=dict)
    priors: Mapping[str, str] = field(default_factory=dict)
    max_log_likelihood: float | None = None
    compression_error: float | None = None
    goodness: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @property
    def log_ockham(self) -> float | None:
        """``log_z - max_log_likelihood``: what the model pays for its freedom."""
        return None if self.max_log_likelihood is None else self.log_z - self.max_log_likelihood

    def summary(self) -> Summary:
        """The evidence, its split into fit and Ockham factor, the priors and the checks."""
        import pandas as pd

        notes = check_notes(self.checks, self.compression_error)
        if self.log_ockham is not None:
            split = f"{self.max_log_likelihood:.2f}, ln Ockham factor {self.log_ockham:z.2f}"
            notes.insert(0, f"Best-fit ln likelihood {split}.")
        numbers, (said, alarms) = self.numbers(), judged(self.goodness)
        said.append(
            f"ln Z = {log_number(self.log_z, self.error)} ({self.method}, seed {self.seed})"
        )
        return Summary(
            "\n".join(said),
            [Block(("variable", "prior"), list(self.priors.items()))],
            notes,
            pd.DataFrame([numbers], dtype=float),
            {
                **numbers,
                "method": self.method,
                "seed": int(self.seed),
                "priors": self.priors,
                "checks": {name: float(value) for name, value in self.checks.items()},
                "spectra": dict(self.goodness),
            },
            alarms,
        )

    def numbers(self) -> dict[str, Any]:
        """The evidence, its errors and its split, by name; None where unknown."""
        names = ("log_z", "error", "max_log_likelihood", "log_ockham", "compression_error")
        values = {name: getattr(self, name) for name in names}
        return {name: None if value is None else float(value) for name, value in values.items()}

    def pack(self, groups: Groups) -> Record:
        return {"fields": fields_of(self)}

    @classmethod
    def unpack(cls, record: Record, groups: Groups) -> Self:
        return cls(**record["fields"])
