import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from xformer_lab.data.batching import Examples, Plan, evaluation_groups, ragged
from xformer_lab.symbols import BOS, EOS, PAD

LENGTHS = st.lists(st.tuples(st.integers(0, 19), st.integers(1, 19)), min_size=1, max_size=80)


def numbered(lengths):
    """Each label says which pair it belongs to."""
    return Examples(
        *(ragged([[4 + i] * pair[side] for i, pair in enumerate(lengths)]) for side in (0, 1))
    )


def test_a_batch_is_padded_and_shifted():
    examples = Examples(ragged([[7], [8, 9]]), ragged([[5, 6], [4]]))
    batch = examples.batch(np.array([0, 1]))
    assert batch.src.tolist() == [[7, EOS, PAD], [8, 9, EOS]]
    assert batch.tgt.flatten()[batch.scored].tolist() == [BOS, 5, 6, BOS, 4]
    assert batch.labels.tolist() == [5, 6, EOS, 4, EOS]


@given(LENGTHS, st.integers(20, 200), st.integers(0, 9), st.integers(1, 5), st.integers(20, 100))
def test_each_pair_once_an_epoch_within_budget_on_any_ranks(lengths, budget, seed, ranks, micro):
    examples = numbered(lengths)
    plan = Plan(examples, budget, seed)
    for epoch in (0, 1):
        seen = []
        for step in range(epoch * len(plan), (epoch + 1) * len(plan)):
            shares = [examples.step(plan[step], rank, ranks, micro) for rank in range(ranks)]
            assert all(share.batches for share in shares)
            batches = [b for share in shares for b in share.batches if len(b.labels)]
            assert {share.tokens for share in shares} == {sum(len(b.labels) for b in batches)}
            for side in (0, 1):
                assert sum(b[side].numel() for b in batches) <= budget
                assert max(b[side].numel() for b in batches) <= micro
            seen += [int(first) - 4 for b in batches for first in b.tgt[:, 1]]
        assert sorted(seen) == list(range(len(lengths)))


def test_a_step_depends_on_the_seed_and_its_number_alone():
    examples = numbered(np.random.default_rng(0).integers(1, 20, (500, 2)).tolist())
    plan, again, other = Plan(examples, 100, 1), Plan(examples, 100, 1), Plan(examples, 100, 2)
    steps = [plan[step].tolist() for step in range(3 * len(plan))]
    assert [again[step].tolist() for step in reversed(range(len(steps)))] == steps[::-1]
    first, second = steps[: len(plan)], steps[len(plan) : 2 * len(plan)]
    others = [other[step].tolist() for step in range(len(plan))]
    assert sorted(first) != sorted(second) != sorted(others) != sorted(first)
    assert examples.widths.sum() / (100 * len(plan)) > 0.85


def test_evaluation_keeps_a_sentence_that_exceeds_the_budget():
    groups = evaluation_groups(np.array([3000, 2, 3]), torch.device("cpu"))
    assert [group.tolist() for group in groups] == [[1, 2], [0]]
