"""The one place where a run's parts are put together, to start it or to resume it."""

from dataclasses import dataclass

from mosearch import spaces
from mosearch.budget.plan import Pace, Shares
from mosearch.data import Dataset, Split
from mosearch.learn.trainer import Trainer
from mosearch.objectives import Objectives
from mosearch.pipeline import sizing
from mosearch.pipeline.context import Context
from mosearch.pipeline.costs import Costs
from mosearch.pipeline.fitness import Fitness, fitness_named
from mosearch.pipeline.protocols import Protocol, protocol_for
from mosearch.runs import Run
from mosearch.spec import Spec


@dataclass(frozen=True)
class Job:
    """A run over networks, ready for its stages."""

    run: Run
    spec: Spec
    context: Context
    protocol: Protocol
    fitness: Fitness
    trainer: Trainer
    costs: Costs
    test: Split
    pace: Pace  # a first idea, which each stage corrects from its own work

    @property
    def objectives(self) -> Objectives:
        return self.spec.search.objectives

    @property
    def ranking(self) -> Objectives:
        """The objectives that proxy scores are compared by."""
        return self.objectives.by_likelihood() if self.protocol.shortcuts else self.objectives

    @property
    def shares(self) -> Shares:
        return self.fitness.shares(self.spec.relay, self.protocol.shortcuts)


def assemble(
    run: Run, context: Context, data: Dataset, test: Split, pace: Pace | None = None
) -> Job:
    spec = run.spec
    protocol = protocol_for(spaces.family(spec.space.name), run.settings)
    trainer = context.trainer(spec.space, data)
    costs, fitness = Costs(trainer, run.objectives, context), fitness_named(spec.fitness)
    pace = pace or sizing.first_pace(spec, costs)
    return Job(run, spec, context, protocol, fitness, trainer, costs, test, pace)
