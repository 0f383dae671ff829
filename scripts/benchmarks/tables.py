"""Hypervolume missing from a table's true front, in percent, after N distinct genomes.

The objectives are error and log cost, scaled to the true front's range, with the reference point
at 1.1. Figures are the mean and its standard error over seeds. A genome that an optimiser asks for
again is answered free. Our surrogate looks up the cost of any genome, as it does on a table, while
pymoo and Optuna see a cost only with an evaluation; "costs learned" is ours as it runs on real
networks. The target is the best rival after 200, or NSGA-II after 400 if that is lower. `ratio` is
the least, over the tables, of the target over our gap after 100 (both at least 0.01).
"""

import hashlib
import json
import sys
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from mosearch import pareto
from mosearch.files import write_atomically
from mosearch.objectives import Objectives
from mosearch.spaces.table import TableSpace

MARKS = (100, 200, 400)
OURS, NSGA2, TPE, GP = "mosearch surrogate", "pymoo NSGA-II", "Optuna TPE", "Optuna GP"
MOST_ASKS = 10  # for each evaluation, after which a rival that only repeats itself is stopped


def options(parser):
    parser.add_argument("--tables", type=Path, nargs="+", required=True, help="CSV files")
    parser.add_argument("--costs", default="flops", help="cost objectives, with commas")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--tpe-seeds", type=int, default=20, help="a run takes many seconds")
    parser.add_argument("--gp-seeds", type=int, default=5, help="a run takes minutes")
    parser.add_argument("--long", type=int, default=5000, help="evaluations of the timed run")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the rivals' seeded runs")


def ours(space, objectives, evaluations, seed, algorithm="surrogate", free_costs=True):
    from mosearch.evolve.algorithms import run_search
    from mosearch.evolve.problem import SearchProblem
    from mosearch.evolve.settings import GaSettings

    def score(genomes):
        return [space.metrics(genome) for genome in genomes]

    problem = SearchProblem(space, objectives, score, space.metrics, free_costs)
    run_search(
        problem, algorithm, GaSettings(), evaluations=evaluations, generations=None, seed=seed
    )
    return list(problem.scores)


def pymoo_nsga2(space, objectives, evaluations, seed):
    """Population 20 with duplicates eliminated, and the operators that suit unordered genes."""
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.core.mutation import Mutation
    from pymoo.core.problem import Problem
    from pymoo.operators.crossover.ux import UniformCrossover
    from pymoo.operators.sampling.rnd import IntegerRandomSampling

    seen, sizes = {}, np.array(space.sizes)

    class Table(Problem):
        def _evaluate(self, X, out, *args, **kwargs):
            genomes = [space.repair(tuple(x)) for x in X.tolist()]
            seen.update(dict.fromkeys(genomes))
            out["F"] = objectives.points(map(space.metrics, genomes))

    class Redraw(Mutation):
        def _do(self, problem, X, *args, random_state, **kwargs):
            redrawn = random_state.random(X.shape) < 1 / len(sizes)
            return np.where(redrawn, random_state.integers(sizes, size=X.shape), X)

    table = Table(len(sizes), len(objectives.names), xl=0, xu=sizes - 1, vtype=int)
    search = NSGA2(20, IntegerRandomSampling(), crossover=UniformCrossover(), mutation=Redraw())
    search.setup(table, seed=seed, termination=("n_eval", MOST_ASKS * evaluations))
    while len(seen) < evaluations and search.has_next():
        search.next()
    return list(seen)[:evaluations]


def optuna_sampler(kind, space, objectives, evaluations, seed):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if kind == GP:
        sampler = optuna.samplers.GPSampler(seed=seed, deterministic_objective=True)
    else:
        sampler = optuna.samplers.TPESampler(seed=seed)
    study = optuna.create_study(directions=["minimize"] * len(objectives.names), sampler=sampler)
    seen = {}
    for _ in range(MOST_ASKS * evaluations):
        trial = study.ask()
        asked = (trial.suggest_categorical(g.name, range(len(g.choices))) for g in space.genes)
        genome = space.repair(tuple(asked))
        study.tell(trial, objectives.points([space.metrics(genome)])[0].tolist())
        seen[genome] = None
        if len(seen) == evaluations:
            break
    return list(seen)


RIVALS = {
    NSGA2: (pymoo_nsga2, 400),
    TPE: (partial(optuna_sampler, TPE), 200),
    GP: (partial(optuna_sampler, GP), 200),
}


def rival(name, cache, space, objectives, evaluations, seed):
    """A rival's genomes in order, from the cache if the same run is there."""
    search = partial(RIVALS[name][0], space, objectives, evaluations, seed)
    if cache is None:
        return search()
    key = repr((name, objectives.names, evaluations, seed, version("pymoo"), version("optuna")))
    file = cache / f"{hashlib.sha256(space.path.read_bytes() + key.encode()).hexdigest()}.json"
    if not file.exists():
        write_atomically(file, json.dumps(search()).encode())
    return [tuple(genome) for genome in json.loads(file.read_bytes())]


def true_front(space, objectives):
    points = objectives.points(map(space.metrics, space.genomes))
    return points[pareto.front(points)]


def gap(space, objectives, best, genomes):
    found = pareto.hypervolume(objectives.points(map(space.metrics, genomes)), best)
    return max(0.0, 100 * (1 - found / pareto.hypervolume(best, best)))


def measure(path, args):
    space, objectives = TableSpace(path), Objectives("acc", tuple(args.costs.split(",")))
    best = true_front(space, objectives)
    searches = {
        "random": (partial(ours, algorithm="random"), 400),
        **{name: (partial(rival, name, args.cache), most) for name, (_, most) in RIVALS.items()},
        "mosearch nsga2": (partial(ours, algorithm="nsga2"), 400),
        f"{OURS}, costs learned": (partial(ours, free_costs=False), 100),
        OURS: (ours, 200),
    }
    rows, means, first = [], {}, args.first_seed
    for name, (search, most) in searches.items():
        seeds = min(args.seeds, {TPE: args.tpe_seeds, GP: args.gp_seeds}.get(name, args.seeds))
        if not seeds:
            continue
        print(f"{path.stem}: {name}", file=sys.stderr)
        runs = [search(space, objectives, most, seed) for seed in range(first, first + seeds)]
        rows.append({"table": path.stem, "search": name, "seeds": seeds})
        for mark in MARKS:
            gaps = [gap(space, objectives, best, genomes[:mark]) for genomes in runs]
            means[name, mark] = float(np.mean(gaps))
            error = np.std(gaps) / np.sqrt(max(seeds - 1, 1))
            rows[-1][f"after {mark}"] = f"{np.mean(gaps):.2f} ± {error:.2f}" if mark <= most else ""
    target = min(means[NSGA2, 400], *(means.get((name, 200), np.inf) for name in RIVALS))
    summary = {"gap": round(means[OURS, 100], 3), "target": round(target, 3)}
    for evaluations in 100, args.long:
        start = time.process_time()
        done = len(ours(space, objectives, evaluations, 0))
        milliseconds = 1000 * (time.process_time() - start) / done
        summary[f"cpu_ms_an_evaluation_over_{done}"] = round(milliseconds, 1)
    return rows, summary


def run(args):
    rows, tables = [], {}
    for path in args.tables:
        more, tables[path.stem] = measure(path, args)
        rows += more
    ratio = min(max(t["target"], 0.01) / max(t["gap"], 0.01) for t in tables.values())
    return rows, {"ratio": round(ratio, 2), **tables}
