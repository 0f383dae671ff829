import numpy as np
import pytest
from toy_spaces import Bits, Networks, problem_for, search

from mosearch.space import Gene, Space


class Mixed(Space):
    """Eight operations, of which the third is best and the first cheapest, and a width."""

    def __init__(self):
        operations = [Gene(f"op{i}", tuple("abcde")) for i in range(8)]
        super().__init__([*operations, Gene("width", (8, 16, 32), ordered=True)])

    def truth(self, genome):
        worth = np.array([0, 2, 5, 3, 1])[list(genome[:8])].sum()
        return {"acc": 50.0 + worth + genome[8], "flops": 1.0 + sum(genome)}

    measure = truth


def counts(batch, size):
    return [np.bincount(gene, minlength=size).tolist() for gene in np.array(batch).T]


def test_starts_come_first_and_batches_keep_workers_busy():
    problem = search(problem_for(Networks(), ("flops",)), "surrogate", 40)
    assert problem.batches[0][:3] == Networks().starts()
    assert np.mean([len(batch) for batch in problem.batches[1:]]) > 3


@pytest.mark.parametrize("seed", range(2))
def test_a_tight_limit_and_a_genome_scored_beforehand_leave_a_varied_first_batch(seed):
    problem, starts = problem_for(Networks(), limits={"flops": 1.5e6}), Networks().starts()
    problem.score(starts[:1])
    first = search(problem, "surrogate", 30, seed=seed).batches[1]
    assert len(first) >= 10  # of 20 random genomes, about 2 keep this limit
    assert np.count_nonzero(np.ptp(first, axis=0)[:15]) >= 12
    assert all(problem.space.truth(genome)["flops"] <= 1.5e6 for genome in first)


def test_the_first_batch_tries_each_bit_equally_often():
    _start, *drawn = search(problem_for(Bits()), "surrogate", 20).batches[0]
    assert [sorted(gene) for gene in counts(drawn, 2)] == [[9, 10]] * 30


@pytest.mark.parametrize("seed", range(3))
def test_each_operation_is_tried_everywhere_and_then_once_in_each_place_of_the_best(seed):
    plain, varied = search(problem_for(Mixed()), "surrogate", 20, seed=seed).batches
    assert plain == [(*[choice] * 8, 1) for choice in range(5)]
    assert counts(varied, 5) == [[1, 1, 11, 1, 1]] * 8 + [[5, 5, 5, 0, 0]]


@pytest.mark.parametrize(
    ("trouble", "usual"),
    [({"fails": lambda genome: set(genome[:8]) == {2}}, 3), ({"limits": {"flops": 17}}, 1)],
)
def test_a_plain_genome_that_fails_or_is_over_a_limit_is_not_varied(trouble, usual):
    varied = search(problem_for(Mixed(), **trouble), "surrogate", 20).batches[1]
    assert np.argmax(counts(varied, 5)[:8], axis=1).tolist() == [usual] * 8


def test_choices_are_equally_common_if_every_plain_genome_fails():
    problem = problem_for(Mixed(), fails=lambda genome: len(set(genome[:8])) == 1)
    assert counts(search(problem, "surrogate", 20).batches[1], 5)[:8] == [[3] * 5] * 8


def test_genes_with_many_choices_do_not_use_up_the_budget_on_plain_genomes():
    problem = search(problem_for(Bits((200, 200, 3))), "surrogate", 40, population=40)
    assert [len(batch) for batch in problem.batches[:3]] == [11, 12, 4]
