"""The circle experiment of Dong et al. 2021: one layer, fed its own output, is a very deep net."""

import math

import torch
from torch import Tensor, nn

from xformer_lab.model.config import ModelConfig
from xformer_lab.model.transformer import Transformer

RADIUS = 0.3
# Steps in one turn. With 1,000, a step is smaller than the error that training leaves, and the
# points stand still.
POINTS = 100
ROLL_OUT = 1000
MERGED = 0.01 * 2 * RADIUS  # a hundredth of the distance at the start

# name: (the attention's skip, the MLP)
VARIANTS = {
    "SAN": (False, False),
    "SAN+MLP": (False, True),
    "SAN+skip": (True, False),
    "transformer": (True, True),
}


def opposite_points(steps: Tensor) -> Tensor:
    """[N, 2 points, 2]: where the two stand after so many steps counter-clockwise."""
    angles = steps * (2 * math.pi / POINTS)
    point = RADIUS * torch.stack([angles.cos(), angles.sin()], dim=-1)
    return torch.stack([point, -point], dim=1)


class Stepper(nn.Module):
    """From two points [B, 2, 2] to the next two, through one layer with two heads."""

    def __init__(self, width: int, skip: bool, mlp: bool) -> None:
        super().__init__()
        self.model = Transformer(
            ModelConfig(
                vocab_size=0,
                architecture="encoder",
                classes=2,  # here the coordinates
                features=2,
                layers=1,
                d_model=width,
                d_ff=width,
                heads=2,
                dropout=0.0,
                positions="none",
                attention_residual=skip,
                ffn="relu" if mlp else "none",
            )
        )

    def forward(self, points: Tensor) -> Tensor:
        return self.model.logits(self.model(points, None))


def train(width: int, variant: str, steps: int, seed: int) -> tuple[Stepper, float]:
    """Teacher forcing, with squared error. Also the RMS distance by which one step then misses."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = Stepper(width, *VARIANTS[variant])
    steps_made = torch.arange(POINTS // 2)  # the other half turn is the same pairs, swapped
    points, following = opposite_points(steps_made), opposite_points(steps_made + 1)
    adam = torch.optim.Adam(model.parameters(), 3e-3, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(adam, 1.0, 0.0, steps)
    for _ in range(steps):
        adam.zero_grad()
        nn.functional.mse_loss(model(points), following).backward()
        adam.step()
        schedule.step()
    with torch.no_grad():
        return model, float((model(points) - following).square().sum(dim=-1).mean().sqrt())


@torch.no_grad()
def roll_out(model: nn.Module, steps: int = ROLL_OUT) -> Tensor:
    """[steps + 1, 2 points, 2]: the start, and each output fed back in."""
    path = [opposite_points(torch.zeros(1))]
    for _ in range(steps):
        path.append(model(path[-1]))
    return torch.cat(path)


def distances(trajectory: Tensor) -> Tensor:
    return (trajectory[:, 0] - trajectory[:, 1]).norm(dim=-1)


def merged_at(trajectory: Tensor) -> int | None:
    """The step from which the two points stay together, if they do."""
    last_apart = int((distances(trajectory) >= MERGED).nonzero().max())
    return last_apart + 1 if last_apart + 1 < len(trajectory) else None
