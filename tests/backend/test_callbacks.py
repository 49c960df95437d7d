"""Python code inside a model: it may raise, keep state, or be careless about types."""

import time

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph import Op
from pytensor.link.numba.dispatch import numba_funcify
from scipy import stats

import bayeslogic as bl
from bayeslogic import progress
from bayeslogic.threads import limited_to


class Instrument(Op):
    """The identity, by way of whatever ``respond`` is at the time."""

    itypes = otypes = (pt.dscalar,)

    def perform(self, node, inputs, outputs):
        outputs[0][0] = self.respond(inputs[0])

    def pullback(self, inputs, outputs, cotangents):
        return cotangents


INSTRUMENT = Instrument()


def measured(through):
    with pm.Model() as model:
        pm.Normal("y", through(pm.Normal("x", 0, 3, shape=3).sum()), 1, observed=1.5)
    return model


def up_to_one(x):
    if x > 1:
        raise LookupError("the table ends at 1")
    return x


def assert_right(model):
    fit = bl.infer(model, seed=1, effective_draws=400)
    assert fit.draws("x").sum(axis=-1).mean() == pytest.approx(1.5 * 27 / 28, abs=0.25)


@pytest.mark.parametrize(
    "ask",
    [
        bl.infer,
        bl.evidence,
        lambda model: bl.infer(model, method="nuts"),
        lambda model: bl.infer(model, method="importance"),
    ],
)
def test_an_exception_is_a_refusal_with_its_message(ask):
    INSTRUMENT.respond = up_to_one
    with pytest.raises(bl.ModelError, match=r"Instrument at .* LookupError: the table ends at 1"):
        ask(measured(INSTRUMENT))


def test_an_exception_in_mid_sampling_is_not_lost_and_does_not_outlast_its_fit():
    stage = [""]

    def respond(x):
        if stage[0] == "Sampling":
            stage[0] = "over"
            raise OSError("the cable is out")
        return x

    def listen(name, fraction):
        if stage[0] != "over":
            stage[0] = name

    INSTRUMENT.respond = respond
    with progress.listening(listen), pytest.raises(bl.ModelError, match="the cable is out"):
        bl.infer(measured(INSTRUMENT), method="nuts", seed=1)
    assert_right(measured(INSTRUMENT))


def test_a_function_that_keeps_state_is_called_one_call_at_a_time():
    inside, most = [], [0]

    def respond(x):
        inside.append(x)
        time.sleep(0)
        most[0] = max(most[0], len(inside))
        return inside.pop()

    INSTRUMENT.respond = respond
    with limited_to(2):
        assert_right(measured(INSTRUMENT))
    assert most == [1]


def test_a_result_is_given_the_declared_type_or_refused():
    INSTRUMENT.respond = float
    log_z = stats.norm.logpdf(1.5, 0, np.sqrt(28))
    assert bl.evidence(measured(INSTRUMENT), seed=1).log_z == pytest.approx(log_z, abs=0.05)
    INSTRUMENT.respond = lambda x: np.array([x, x])
    with pytest.raises(bl.ModelError, match="number of dimensions"):
        bl.infer(measured(INSTRUMENT))


def test_a_wrapped_function_without_a_gradient():
    look_up = pytensor.wrap_py([pt.dscalar], [pt.dscalar])(up_to_one)
    with pytest.raises(bl.ModelError, match=r"up_to_one.* the table ends at 1"):
        bl.infer(measured(look_up), seed=1)


def test_an_op_with_numba_code_of_its_own():
    class Compiled(Instrument):
        respond = staticmethod(up_to_one)

    numba_funcify.register(Compiled)(lambda op, **_: numba.njit(up_to_one))
    with pytest.raises(bl.ModelError, match="LookupError: the table ends at 1"):
        bl.infer(measured(Compiled()), seed=1)
