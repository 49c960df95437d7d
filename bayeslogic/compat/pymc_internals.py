"""PyMC's private dispatchers, the names of its Ops, and the order of their inputs."""

from collections.abc import Sequence

import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import Transform
from pytensor.graph import Op, Variable
from pytensor.tensor import TensorVariable

type Limit = TensorVariable | int | None

register_default_transform = _default_transform.register
register_logp = _logprob.register

# Names of classes.
CENSORED, DIRAC, HURDLE = "CensoredRV", "DiracDeltaRV", "_HurdleRV"
LKJ_COVARIANCE, LOGIT_NORMAL, MIXTURE = "_LKJCholeskyCovRV", "LogitNormal", "MixtureRV"
PARTLY_OBSERVED, TRUNCATED = "PartialObservedRV", "TruncatedRV"
MINIBATCH, SIMULATOR = "MinibatchOp", "SimulatorRV"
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

MISSING_DATA = "_unobserved"
"""Ends the names of the unknowns that PyMC adds for missing data."""

# Values of ``op.name``.
LOCATION_SCALE = {"normal", "laplace", "cauchy", "logistic", "gumbel", "t"}
"""Their last two inputs are a location and a scale, as are a lognormal's of its logarithm."""
SCALE_INPUTS = {
    **dict.fromkeys(LOCATION_SCALE, -1),
    **dict.fromkeys(("halfnormal", "lognormal", "halfcauchy", "exponential"), -1),
    "bounded_lognormal": -1,
    "truncated_normal": -3,
}
"""The position of the input that sets the width."""
POSITIVE = {
    *("halfnormal", "halfcauchy", "half_flat", "halfstudentt", "exponential", "gamma", "invgamma"),
    *("lognormal", "beta", "dirichlet", "reciprocal", "bounded_lognormal"),
}
# The names of an Op's parameters. "1/" marks one that is stored inverted, and "-" one to leave out.
PARAMETERS = {
    "normal": "mu sigma",
    "lognormal": "mu sigma",
    "halfnormal": "- sigma",
    "truncated_normal": "mu sigma lower upper",
    "uniform": "lower upper",
    "exponential": "1/lam",
    "gamma": "alpha 1/beta",
    "invgamma": "alpha beta",
    "cauchy": "alpha beta",
    "t": "nu mu sigma",
    "reciprocal": "lower upper knee",
    "bounded_lognormal": "lower upper median spread",
    "categorical": "p",
    "negative_binomial": "n p",
    "triangular": "lower c upper",
    "halfstudentt": "nu sigma",
    "skewnormal": "mu sigma alpha",
    "vonmises": "mu kappa",
    "wald": "mu lam alpha",
    "multivariate_normal": "mu cov",
    "interpolated": "x_points pdf_points -",
    "lkjcorr": "n eta",
    "LKJCholeskyCov": "n eta sd_dist",
    "ZeroSumNormal": "sigma -",
    "RandomWalk": "init_dist innovation_dist steps",
    "AR": "rho sigma init_dist steps",
    "Censored": "dist lower upper",
    "Mixture": "w comp_dists",
}
# The position, among a distribution's parameters, of its largest value.
_COUNTS = {"binomial": 0, "beta_binomial": 0, "hypergeometric": 2}
_UNBOUNDED = {"poisson", "negative_binomial", "geometric", "discrete_weibull"}


def default_transform(rv: TensorVariable) -> Transform | None:
    """The transform that PyMC gives this distribution unless told otherwise."""
    return _default_transform(rv.owner.op, rv)


def logp_given(op: Op, value: TensorVariable, *parameters: TensorVariable) -> TensorVariable:
    """A plain distribution's log density, without the search of the graph that ``pm.logp`` does."""
    return _logprob(op, [value], None, None, *parameters)


def title_of(op: Op) -> str:
    """The name under which a distribution is printed."""
    title = getattr(op, "_print_name", ["Unknown"])[0]
    if title == "Unknown" or title.startswith("_"):
        return type(op).__name__.removesuffix("RV").lstrip("_")
    return title


def parameters_of(rv: TensorVariable) -> Sequence[TensorVariable]:
    """A distribution's inputs, without its generator and its size."""
    if getattr(rv.owner.op, "extended_signature", "") is None:
        return [each for each in rv.owner.inputs if isinstance(each, TensorVariable)]
    return rv.owner.op.dist_params(rv.owner)


def uniform_ends(rv: Variable) -> Sequence[TensorVariable]:
    """The lower and upper bounds of a Uniform; nothing for any other variable."""
    return rv.owner.inputs[2:] if getattr(rv.owner.op, "name", None) == "uniform" else ()


def discrete_limits(rv: TensorVariable) -> tuple[Limit, Limit]:
    """The smallest and largest values of a discrete scalar law; None where there is no limit."""
    op = rv.owner.op
    if op.name == "bernoulli":
        return 0, 1
    if op.name == "categorical":
        return 0, op.dist_params(rv.owner)[0].shape[-1] - 1
    if op.name == "discrete_uniform":
        lower, upper = op.dist_params(rv.owner)
        return pt.as_tensor(lower), pt.as_tensor(upper)
    if op.name in _COUNTS:
        return 0, op.dist_params(rv.owner)[_COUNTS[op.name]]
    return 0 if op.name in _UNBOUNDED else None, None


def truncated_op(op: Op) -> Op | None:
    """The Op that this one truncates, if it is a Truncated."""
    return getattr(op, "base_rv_op", None)


def truncated_parts(rv: TensorVariable) -> Sequence[TensorVariable]:
    """A Truncated's whole distribution, and its lower and upper bounds."""
    *inputs, lower, upper = rv.owner.inputs
    return rv.owner.op.base_rv_op.make_node(*inputs).outputs[-1], lower, upper


def censored_parts(rv: TensorVariable) -> Sequence[TensorVariable]:
    """A Censored's whole distribution, and its lower and upper bounds."""
    return rv.owner.inputs


def mixture_parts(rv: TensorVariable) -> tuple[TensorVariable, Sequence[TensorVariable]]:
    """The weights and the components of a Mixture or a Hurdle."""
    return rv.owner.inputs[1], rv.owner.inputs[2:]


def partly_observed_parts(rv: TensorVariable) -> Sequence[TensorVariable]:
    """The whole distribution of data with gaps, and the mask that is true in the gaps."""
    return rv.owner.inputs


def dirac_value(rv: TensorVariable) -> TensorVariable:
    return rv.owner.inputs[-1]


def lkj_scales(rv: TensorVariable) -> TensorVariable:
    """The ``sd_dist`` of an LKJCholeskyCov."""
    return rv.owner.inputs[-1]


def is_dims_transform(transform: Transform) -> bool:
    return type(transform).__module__.startswith("pymc.dims")


def is_dims_generator(variable: Variable) -> bool:
    """Whether it is the generator of a ``pymc.dims`` variable, as lowering leaves it."""
    return variable.owner is not None and str(variable.owner.op) == "XRNGToRNG"
