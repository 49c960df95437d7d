"""The distributions that a variable is built from, and which of them integrate to one."""

from collections.abc import Iterator

from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import ChainedTransform, IntervalTransform
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bayeslogic.backend.fingerprint import Fingerprint, is_library_class
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.model.lifting import RANDOM

NORMALISED = frozenset(
    f"{name}RV"
    for name in """
    AsymmetricLaplace AutoRegressive Bernoulli BetaBinomial Beta Binomial BoundedLogNormal
    Categorical Cauchy Censored DiracDelta DirichletMultinomial Dirichlet DiscreteUniform
    DiscreteWeibull EulerMaruyama ExGaussian Exponential GARCH11 Gamma Geometric Gumbel HalfCauchy
    HalfNormal HalfStudentT HyperGeometric Interpolated InvGamma KroneckerNormal Kumaraswamy LKJCorr
    Laplace LogNormal Logistic MatrixNormal Mixture Moyal Multinomial MvNormal MvStudentT
    NegBinomial Normal Pareto Poisson RandomWalk Reciprocal Rice SkewNormal SkewStudentT
    StickBreakingWeights StudentT Triangular TruncatedNormal Uniform VonMises Wald WeibullBeta
    Wishart ZeroSumNormal _Hurdle _LKJCholeskyCov
    """.split()  # noqa: SIM905
)
"""Those that the conformance suite has integrated. No other is taken on trust: PyMC leaves out the
constants of CAR and ICAR, and loses that of Truncated far out in a tail."""
IMPROPER = frozenset({"FlatRV", "HalfFlatRV"})


def kind_of(rv: TensorVariable) -> str:
    """The name of a variable's distribution. One that a user has defined is always a CustomDist."""
    kind = type(rv.owner.op)
    return kind.__name__ if is_library_class(kind) else "CustomDist"


def laws(blueprint: Blueprint, variable: str | TensorVariable) -> Iterator[TensorVariable]:
    """A random variable, and the unnamed ones that it is built from."""
    named = {**blueprint.free, **blueprint.observed}
    rv = named[variable] if isinstance(variable, str) else variable
    others = set(named.values()) - {rv}
    for each in ancestors([rv], blockers=others):
        is_drawn = each.owner and isinstance(each.owner.op, RANDOM)
        if is_drawn and each not in others and isinstance(each, TensorVariable):
            yield each


def has_normalised_law(blueprint: Blueprint, name: str) -> bool:
    """Whether an unknown's density integrates to one wherever its parameters are valid."""
    rv = blueprint.free[name]
    if any(kind_of(each) not in NORMALISED for each in laws(blueprint, name)):
        return False
    if "LKJCholeskyCov" in kind_of(rv) and not _has_positive_scales(rv):
        return False
    return has_default_transform(blueprint, name)


def has_default_transform(blueprint: Blueprint, name: str) -> bool:
    """Whether the variable has its usual transform or none, and so its whole support."""
    rv, transform = blueprint.free[name], blueprint.transforms[name]
    if transform is None:
        return True
    default = _default_transform(rv.owner.op, rv)
    if type(transform) is not type(default):
        return False
    # Only these have settings that change the support.
    has_bounds = isinstance(transform, IntervalTransform | ChainedTransform)
    return (
        not has_bounds or Fingerprint().add(transform).digest == Fingerprint().add(default).digest
    )


def _has_positive_scales(rv: TensorVariable) -> bool:
    scales = rv.owner.inputs[-1]
    return getattr(_default_transform(scales.owner.op, scales), "name", None) == "log"
