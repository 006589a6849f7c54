"""Run folders gathered into rows. Only runs of one and the same experiment share a row."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from xformer_lab.errors import UserError, require
from xformer_lab.runs.folder import Result, RunFolder
from xformer_lab.runs.layout import Manifest, Row
from xformer_lab.runs.settings import Settings, differences, flatten, recipe, spell

# The perplexity of a run that blew up can be finite, and yet too large to square.
_LARGEST = 1e30


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    result: Result
    settings: Settings  # empty for a run that failed before it had a config

    @property
    def finished(self) -> bool:
        return self.result.status == "finished"

    @cached_property
    def history(self) -> list[dict[str, float]]:
        return self.folder.history()

    @property
    def ranks(self) -> dict[str, float]:
        """`rank/<stack>/<layer>` at the end of training, if it came to one."""
        for row in reversed(self.history if self.finished else []):
            if found := {key: value for key, value in row.items() if key.startswith("rank/")}:
                return {key: value for key, value in found.items() if math.isfinite(value)}
        return {}

    def facts(self, split: str) -> dict[str, Any]:
        """What must be equal for two runs to be seeds of one experiment, as far as it is known."""
        evaluation = self.result.evaluations.get(split, {})
        facts = {
            "settings": self.settings,
            "training data": self.result.data.get("fingerprint"),
            "tokenizer": self.result.data.get("tokenizer"),
            "plug-in source": self.result.plugins,
            "evaluation data": evaluation.get("data"),
            "metric signatures": evaluation.get("signatures"),
            "decoding": evaluation.get("decode"),
        }
        return {name: value for name, value in facts.items() if value}


@dataclass(eq=False)
class Arm:
    """The seeds of one experiment: a row of the table."""

    label: str
    runs: list[Run] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    plan: Row | None = None
    not_run: int = 0

    @property
    def settings(self) -> Settings:
        return self.facts.get("settings", {})

    @property
    def data(self) -> dict[str, Any]:
        return next((run.result.data for run in self.runs if run.result.data), {})

    def changes(self, baseline: "Arm") -> Settings:
        if not (self.settings and baseline.settings):
            return {}
        changed = differences(self.settings, baseline.settings)
        ours, theirs = self.facts.get("training data"), baseline.facts.get("training data")
        if ours and theirs and ours != theirs:
            label = self.data.get("label")
            changed["training data"] = "other" if label == baseline.data.get("label") else label
        ours, theirs = (arm.facts.get("plug-in source", {}) for arm in (self, baseline))
        if any(ours[path] != theirs[path] for path in ours.keys() & theirs.keys()):
            changed["plug-in source"] = "other"
        return changed

    def scores(self, key: str) -> dict[int, float]:
        """By seed, for a key such as `val/bleu`."""
        finished = [run.result for run in self.runs if run.finished]
        return {r.seed: min(r.metrics[key], _LARGEST) for r in finished if key in r.metrics}

    def count(self, status: str) -> int:
        return sum(run.result.status == status for run in self.runs)

    @property
    def divergence(self) -> float:
        """The share that diverged, of the seeds that came to an end of their own."""
        return self.count("diverged") / max(self.count("diverged") + self.count("finished"), 1)

    def cost(self, name: str) -> float | None:
        """The mean of a field of Result. A run cut short tells its size, but not its cost."""
        counted = [run for run in self.runs if run.finished or name == "parameters"]
        values = [value for run in counted if (value := getattr(run.result, name))]
        return sum(values) / len(values) if values else None


@dataclass
class Study:
    name: str
    manifests: list[Manifest]
    arms: list[Arm]
    notes: list[str]

    @property
    def runs(self) -> list[Run]:
        return [run for arm in self.arms for run in arm.runs]


def find_manifests(folders: Sequence[Path]) -> list[Manifest]:
    return [m for out in _holding("sweep.json", folders) if (m := Manifest.read(out))]


def load_study(folders: Sequence[Path], split: str) -> Study:
    for folder in folders:
        require(folder.is_dir(), f"{folder} is not a folder.")
        require(
            bool(_holding("result.json", [folder]) or _holding("sweep.json", [folder])),
            f"{folder} holds no runs: there is no result.json in it or below it.",
        )
    manifests = find_manifests(folders)
    runs, notes = [], []
    for path in _holding("result.json", folders):
        try:
            runs.append(_read(RunFolder(path)))
        except UserError as error:
            notes.append(f"A run is left out. {error}")
    require(bool(runs or manifests), " ".join(notes))

    plans = {row.label: row for manifest in manifests for row in manifest.rows}
    by_label: dict[str, list[Run]] = {label: [] for label in plans}
    for run in runs:
        by_label.setdefault(run.result.variant, []).append(run)
    arms = []
    for label, namesakes in by_label.items():
        found = _separate(label, namesakes, split, notes) or [Arm(label)]
        planned = {s for m in manifests if any(r.label == label for r in m.rows) for s in m.seeds}
        found[0].plan = plans.get(label)
        found[0].not_run = len(planned - {run.result.seed for run in namesakes})
        arms += found
    _make_labels_unique(arms)
    names = [manifest.name for manifest in manifests] or list(map(_name_after, folders))
    return Study(", ".join(dict.fromkeys(names)), manifests, arms, notes)


def _holding(name: str, folders: Sequence[Path]) -> list[Path]:
    """The folders at or below `folders` that hold a file of this name, each once."""

    def naturally(path: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(path))

    found = [file.parent for top in folders for file in sorted(top.rglob(name), key=naturally)]
    return list({path.resolve(): path for path in found}.values())


def _read(folder: RunFolder) -> Run:
    result = folder.result()
    config = folder.config() if folder.config_file.exists() else {}
    return Run(folder, result, recipe(_fold_parts(config)))


def _fold_parts(value: Any) -> Any:
    """Spell a plug-in as `Class(argument=1)`, so that it is one setting, as a built-in part is."""
    if isinstance(value, list):
        return [_fold_parts(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    folded = {key: _fold_parts(item) for key, item in value.items()}
    if "class_path" not in folded:
        return folded
    arguments = flatten(folded.get("init_args") or {}) | flatten(folded.get("dict_kwargs") or {})
    spelt = ", ".join(f"{key}={spell(item)}" for key, item in sorted(arguments.items()))
    return f"{folded['class_path']}({spelt})" if spelt else folded["class_path"]


def _separate(label: str, runs: Sequence[Run], split: str, notes: list[str]) -> list[Arm]:
    """One arm for each experiment among the runs that bear this label."""
    arms: list[Arm] = []
    conflicts: set[str] = set()
    # Runs that are known best go first: they found the arms, and win over a copy of their seed.
    for run in sorted(runs, key=lambda run: (not run.finished, -len(run.facts(split)))):
        facts = run.facts(split)
        for arm in arms:
            clash = {name for name in facts if arm.facts.get(name, facts[name]) != facts[name]}
            if not clash:
                break
            conflicts |= clash
        else:
            arm = Arm(label)
            arms.append(arm)
        arm.facts |= facts
        twin = next((other for other in arm.runs if other.result.seed == run.result.seed), None)
        if twin:
            notes.append(
                f"{run.folder.path} ({run.result.status}) repeats seed {run.result.seed} of "
                f"the same experiment. Only {twin.folder.path} is counted."
            )
        else:
            arm.runs.append(run)
    if label and conflicts:
        notes.append(
            f"The runs named {label} differ in {' and '.join(sorted(conflicts))}, "
            f"so they make {len(arms)} rows."
        )
    for arm in arms:
        arm.runs.sort(key=lambda run: run.result.seed)
        # `fit` calls every run base unless told otherwise, and then only the folders differ.
        if not label or (label == "base" and len(arms) > 1):
            arm.label = _name_after(arm.runs[0].folder.path)
    return arms


def _name_after(path: Path) -> str:
    path = path.resolve()
    return path.parent.name if re.fullmatch(r"seed-\d+", path.name) else path.name


def _make_labels_unique(arms: Sequence[Arm]) -> None:
    seen: Counter[str] = Counter()
    for arm in arms:
        seen[arm.label] += 1
        if seen[arm.label] > 1:
            arm.label = f"{arm.label} ({seen[arm.label]})"
