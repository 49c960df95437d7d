"""Run one exact engine directly, and wrap its answer as a Posterior."""

from bayeslogic.beliefs.belief import Variable
from bayeslogic.model.blueprint import Blueprint
from bayeslogic.results.posterior import Posterior


def answer(engine, model):
    blueprint = Blueprint.of(model)
    solution = engine(blueprint, 1)
    variables = {
        name: Variable(
            draws.shape[2:],
            states=tuple(blueprint.states.get(name, ())),
            discrete=draws.dtype.kind != "f",
        )
        for name, draws in solution.belief.draws().items()
    }
    return Posterior(
        solution.belief, variables, method=solution.method, seed=1, log_z=solution.log_integral
    )
