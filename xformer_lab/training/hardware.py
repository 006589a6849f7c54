"""Defaults that follow from the machine."""

import os
import platform
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from lightning.pytorch import Trainer


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def native_precision(accelerator: str) -> str:
    """bf16 where the hardware computes it; emulated, it is far slower than fp32."""
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = accelerator != "mps" and any(map(features.get, ("avx512_bf16", "amx_bf16")))
    return "bf16-mixed" if native else "32-true"


def tune_process() -> None:
    """Process-wide settings, which the command line makes and the library leaves alone."""
    # An ablation that stops learning fills with denormal numbers, which slow a CPU many times over.
    torch.set_flush_denormal(True)
    # A run that a sweep forks has loaded torch before its environment was set.
    if os.environ.get("OMP_NUM_THREADS", "").isdigit():
        torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def describe(trainer: "Trainer") -> dict[str, Any]:
    device = trainer.strategy.root_device
    cpu = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else cpu,
        "devices": trainer.world_size,
        "threads": torch.get_num_threads(),
        "precision": trainer.precision,
    }
