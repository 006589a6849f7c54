import numpy as np
import pytest
from scipy.spatial import ConvexHull

from xformer_lab.data.module import TaskData


def task(name, **settings):
    return TaskData(task=name, **settings).task


def rows(examples):
    batch = examples.batch(np.arange(len(examples)))
    return batch.src.tolist(), batch.labels.view(len(examples), -1).tolist()


def test_sorting_labels_are_the_sorted_symbols():
    sorting = task("sorting")
    inputs, labels = rows(sorting.training)
    symbols = [[int(symbol) for symbol in sorting.spell(row)] for row in inputs]
    assert [sorted(row) for row in symbols] == labels
    assert np.shape(symbols) == (1000, 8) and set(np.ravel(symbols)) == set(range(10))


def test_hull_labels_are_qhulls_corners():
    inputs, labels = rows(task("convex_hull", examples=500).training)
    assert np.shape(inputs) == (500, 10, 2)
    for points, corners in zip(inputs, labels, strict=True):
        assert sorted(ConvexHull(points).vertices) == np.flatnonzero(corners).tolist()


def test_a_hulls_points_share_a_square_and_a_shift():
    points = np.array(rows(task("convex_hull").training)[0])
    assert len(points) == 10_000 and 9.9 < np.ptp(points, axis=1).max() <= 10
    # The mean of ten uniform points adds a variance of 100 / 12 / 10.
    assert points.mean(axis=1).var() == pytest.approx(3.3**2 + 10 / 12, rel=0.03)


@pytest.mark.parametrize("name", ["sorting", "convex_hull"])
def test_the_splits_are_fixed_and_share_no_example(name):
    one, other = task(name, examples=1000), task(name, examples=7)
    splits = [one.training, *(one.evaluation(split).examples for split in ("val", "test"))]
    train, val, test = (set(map(str, rows(split)[0])) for split in splits)
    assert not (train & val or train & test or val & test)
    assert rows(other.evaluation("val").examples) == rows(splits[1])
    assert one.description()["fingerprint"] != other.description()["fingerprint"]
