"""Canaries: each fails when PyMC renames an Op, reorders its inputs or drops a private name."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytest
from pytensor.compile.mode import Mode
from pytensor.graph import Op, rewrite_graph
from pytensor.graph.traversal import ancestors

from bayeslogic.compat import pymc_internals as inside
from bayeslogic.distributions import BoundedLogNormal, LogInterval, Reciprocal

NORMAL = pm.Normal.dist(1, 2)
# Made with distinct numbers, by the names that PARAMETERS gives them.
LABELLED = {
    "normal": pm.Normal,
    "lognormal": pm.LogNormal,
    "halfnormal": pm.HalfNormal,
    "truncated_normal": pm.TruncatedNormal,
    "uniform": pm.Uniform,
    "exponential": pm.Exponential,
    "gamma": pm.Gamma,
    "invgamma": pm.InverseGamma,
    "cauchy": pm.Cauchy,
    "t": pm.StudentT,
    "negative_binomial": pm.NegativeBinomial,
    "triangular": pm.Triangular,
    "halfstudentt": pm.HalfStudentT,
    "skewnormal": pm.SkewNormal,
    "vonmises": pm.VonMises,
    "wald": pm.Wald,
}
SCALED = [
    *(kind.dist(3, 7) for kind in (pm.Normal, pm.Laplace, pm.Cauchy, pm.Logistic, pm.Gumbel)),
    pm.LogNormal.dist(3, 7),
    pm.StudentT.dist(5, mu=3, sigma=7),
    pm.HalfNormal.dist(7),
    pm.HalfCauchy.dist(7),
    pm.Exponential.dist(scale=7),
    pm.TruncatedNormal.dist(3, 7, lower=1, upper=9),
    BoundedLogNormal.dist(1, 9, 3, 7),
]


def numbers(*graphs):
    function = pytensor.function([], list(graphs), mode=Mode("py", None))
    return [np.ravel(each)[0] for each in function()]


def kind(rv):
    return type(rv.owner.op).__name__


def subclasses(base):
    return {base}.union(*map(subclasses, base.__subclasses__()))


def test_every_listed_class_and_name_exists():
    classes = subclasses(Op)
    listed = {*inside.NORMALISED, *inside.IMPROPER, inside.MINIBATCH, inside.SIMULATOR}
    assert listed - {each.__name__ for each in classes} == set()
    names = {name for each in classes if isinstance(name := getattr(each, "name", None), str)}
    assert inside.POSITIVE - names == set()
    titled = [
        pm.Mixture.dist([0.5, 0.5], [NORMAL, NORMAL]),
        pm.Censored.dist(NORMAL, 0, 1),
        pm.AR.dist([0.5], init_dist=NORMAL, steps=2),
        pm.RandomWalk.dist(NORMAL, pm.Normal.dist(), steps=2),
        pm.LKJCholeskyCov.dist(2, 1, pm.HalfNormal.dist(), compute_corr=False),
    ]
    assert set(inside.PARAMETERS) - names == {inside.title_of(rv.owner.op) for rv in titled}
    assert kind(pm.LogitNormal.dist(0, 1)) == inside.LOGIT_NORMAL


@pytest.mark.parametrize("name", LABELLED)
def test_parameters_are_in_the_listed_order(name):
    labels = inside.PARAMETERS[name].split()
    given = {label: 0.5 * (i + 1) for i, label in enumerate(labels) if label != "-"}
    rv = LABELLED[name].dist(**{label.removeprefix("1/"): x for label, x in given.items()})
    stored = dict(zip(labels, numbers(*inside.parameters_of(rv)), strict=True))
    assert rv.owner.op.name == name
    assert {k: 1 / stored[k] if "/" in k else stored[k] for k in given} == pytest.approx(given)


def test_scales_and_locations_are_where_they_are_listed():
    inputs = {rv.owner.op.name: rv.owner.inputs for rv in SCALED}
    assert inputs.keys() == inside.SCALE_INPUTS.keys()
    for name, position in inside.SCALE_INPUTS.items():
        assert numbers(inputs[name][position]) == [7], name
    for name in [*inside.LOCATION_SCALE, "lognormal"]:
        assert numbers(*inputs[name][-2:]) == [3, 7], name
    assert numbers(*inside.uniform_ends(pm.Uniform.dist(3, 7))) == [3, 7]
    assert not inside.uniform_ends(NORMAL)


@pytest.mark.parametrize(
    ("rv", "limits"),
    [
        (pm.Bernoulli.dist(0.5), [0, 1]),
        (pm.Categorical.dist([0.2, 0.3, 0.5]), [0, 2]),
        (pm.DiscreteUniform.dist(3, 7), [3, 7]),
        (pm.Binomial.dist(7, 0.5), [0, 7]),
        (pm.BetaBinomial.dist(n=7, alpha=1, beta=2), [0, 7]),
        (pm.HyperGeometric.dist(N=20, k=9, n=7), [0, 7]),
        (pm.Poisson.dist(1), [0, None]),
        (pm.NegativeBinomial.dist(1, 2), [0, None]),
        (pm.Geometric.dist(0.5), [0, None]),
        (pm.DiscreteWeibull.dist(0.5, 1), [0, None]),
    ],
)
def test_the_limits_of_discrete_laws(rv, limits):
    found = inside.discrete_limits(rv)
    assert [numbers(end)[0] if hasattr(end, "owner") else end for end in found] == limits


def test_the_parts_of_compound_distributions():
    truncated = pm.Truncated.dist(pm.Laplace.dist(1, 2), 3, 7)
    censored = pm.Censored.dist(pm.Laplace.dist(1, 2), 3, 7)
    assert (kind(truncated), kind(censored)) == (inside.TRUNCATED, inside.CENSORED)
    assert inside.truncated_op(truncated.owner.op).name == "laplace"
    for whole, *ends in inside.truncated_parts(truncated), inside.censored_parts(censored):
        assert numbers(*inside.parameters_of(whole), *ends) == [1, 2, 3, 7]
    mixture = pm.Mixture.dist([0.25, 0.75], [pm.DiracDelta.dist(0.0), NORMAL])
    hurdle = pm.HurdleGamma.dist(0.75, 1, 2)
    assert (kind(mixture), kind(hurdle)) == (inside.MIXTURE, inside.HURDLE)
    for weights, (atom, _) in map(inside.mixture_parts, (mixture, hurdle)):
        assert (kind(atom), numbers(weights, inside.dirac_value(atom))) == (inside.DIRAC, [0.25, 0])
    covariance = pm.LKJCholeskyCov.dist(2, 1, pm.HalfNormal.dist(), compute_corr=False)
    assert kind(covariance) == inside.LKJ_COVARIANCE
    assert inside.lkj_scales(covariance).owner.op.name == "halfnormal"


def test_data_with_gaps():
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.Censored("y", NORMAL, 0, 9, observed=[np.nan, 1.0])
    [gaps] = model.free_RVs
    whole, mask = inside.partly_observed_parts(gaps)
    assert (gaps.name, kind(gaps)) == ("y" + inside.MISSING_DATA, inside.PARTLY_OBSERVED)
    assert (kind(whole), numbers(mask)) == (inside.CENSORED, [True])


def test_the_private_dispatchers_are_those_that_pymc_consults():
    assert inside.default_transform(pm.HalfNormal.dist()).name == "log"
    with pm.Model() as model:
        scale = Reciprocal("scale", 1, 9, 0)
    assert isinstance(model.rvs_to_transforms[scale], LogInterval)
    coin = pm.Bernoulli.dist(0.25)
    logp = inside.logp_given(coin.owner.op, pytensor.tensor.constant(1), coin.owner.inputs[-1])
    assert numbers(logp) == pytest.approx([np.log(0.25)])


def test_what_marks_a_model_of_pymc_dims():
    with pm.Model(coords={"a": [0, 1]}) as model:
        x = pmd.HalfNormal("x", 1, dims="a")
    assert inside.is_dims_transform(model.rvs_to_transforms[x])
    assert not inside.is_dims_transform(pm.distributions.transforms.log)
    lowered = rewrite_graph(x.values, include=("lower_xtensor",), clone=True)
    assert any(map(inside.is_dims_generator, ancestors([lowered])))
