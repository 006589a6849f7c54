import json

import pytest
import yaml

from tests import wandb_standin
from xformer_lab.errors import UserError
from xformer_lab.runs.documents import parse_mapping
from xformer_lab.runs.settings import flatten
from xformer_lab.studies.launch import least_busy
from xformer_lab.studies.sweep import Sweep

HEAD = 'method: grid\ncommand: [xformer-lab, fit, --config, "${args_json}"]\n'
GRID = """
parameters:
  optim.lr: {values: [1e-4, 0.0001, 1.0]}
  model:
    parameters:
      dropout: {values: [0.0, 0.1]}
      layers: {distribution: int_uniform, min: 1, max: 2}
  trainer.max_steps: {value: 5}
  seed_everything: {values: [7, 8]}
"""


def sweep(text):
    return Sweep.parse(parse_mapping(text, "file"), "file")


def test_the_grid_is_the_one_that_the_server_hands_out():
    served = wandb_standin.expand_grid(yaml.load(GRID, wandb_standin._ServerLoader)["parameters"])
    ours, theirs = (
        sorted(json.dumps(flatten(cell), sort_keys=True) for cell in cells)
        for cells in (sweep(HEAD + GRID).cells(), served)
    )
    assert ours == theirs and len(ours) == 16


def test_rows_are_named_by_what_varies_and_seeds_come_last():
    grid = sweep(HEAD + GRID)
    assert grid.row(grid.cells()[0]).label == "lr=0.0001,dropout=0,layers=1"
    assert [cell["seed_everything"] for cell in grid.cells()] == [7] * 8 + [8] * 8


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "paramters: {}", "Did you mean parameters"),
        (HEAD, "needs parameters"),
        (HEAD.replace("grid", "bayes") + GRID, "must be grid"),
        ("method: grid" + GRID, "needs a command"),
        (HEAD + "parameters: {model.heads: [1, 2]}", "model.heads needs `values"),
        (HEAD + "parameters: {model.heads: {values: []}}", "model.heads needs `values"),
        (HEAD + "parameters: {model.heads: {value: [1, 2], values: [1]}}", "needs `values"),
        (HEAD + "parameters: {optim.lr: {min: 0.1, max: 0.2}}", "whole numbers"),
        (HEAD + "parameters: {a: {min: 0, max: 1000000000000}}", "the limit is 10,000"),
    ],
)
def test_a_bad_sweep_is_refused(text, message):
    with pytest.raises(UserError, match=message):
        sweep(text)


def test_a_command_that_drops_the_cell_is_refused():
    with pytest.raises(UserError, match="never passes"):
        sweep("method: grid\ncommand: [xformer-lab, fit]" + GRID).arguments({})


def test_gpus_are_filled_evenly():
    gpus = ["4", "5", "6", "7"]
    assert least_busy(gpus, [["4", "5"]], 2) == ["6", "7"]
    assert least_busy(gpus, [["4"], ["5"], ["6"], ["7"], ["4"]], 1) == ["5"]
