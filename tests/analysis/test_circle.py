import math

import pytest
import torch

from xformer_lab.analysis.circle import (
    POINTS,
    RADIUS,
    distances,
    merged_at,
    opposite_points,
    roll_out,
    train,
)

STEP = 2 * RADIUS * math.sin(math.pi / POINTS)


def test_a_perfect_model_stays_on_the_circle():
    cos, sin = math.cos(2 * math.pi / POINTS), math.sin(2 * math.pi / POINTS)
    trajectory = roll_out(lambda x: x @ torch.tensor([[cos, sin], [-sin, cos]]), POINTS)
    torch.testing.assert_close(trajectory, opposite_points(torch.arange(POINTS + 1)))
    assert distances(trajectory).tolist() == pytest.approx([0.6] * (POINTS + 1), abs=1e-5)
    assert merged_at(trajectory) is None


def test_points_have_merged_once_they_stay_together():
    trajectory = roll_out(lambda x: x / 2, 20)
    assert merged_at(trajectory) == 7  # 2^-7 is the first under a hundredth
    trajectory[2] = 0
    assert merged_at(trajectory) == 7


@pytest.mark.parametrize(("variant", "merges"), [("SAN", True), ("SAN+skip", False)])
def test_a_skip_keeps_the_points_apart(variant, merges):
    model, miss = train(32, variant, steps=600, seed=1)
    assert miss < STEP / 2
    assert (merged_at(roll_out(model, 100)) is not None) == merges
