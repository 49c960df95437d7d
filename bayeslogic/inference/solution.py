"""What any engine hands back, before it is wrapped for the user."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bayeslogic.beliefs.belief import Belief


@dataclass(frozen=True)
class Solution:
    """A checked posterior and, where the engine gives it, the integral of the joint density."""

    belief: Belief
    method: str
    log_integral: float | None = None
    """Under the prior as written, which need not be normalised."""
    error: float = 0.0
    checks: Mapping[str, float] = field(default_factory=dict)
    sample_stats: Mapping[str, np.ndarray] = field(default_factory=dict)
    compression_error: float | None = None
    max_log_likelihood: float | None = None
