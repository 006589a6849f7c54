"""Holding a sweep's runs against the data, their folders and this machine, before any starts."""

import json
from dataclasses import dataclass, replace

from xformer_lab.cli.lab import make_trainer, quieten_lightning
from xformer_lab.cli.planning import Planned, blaming
from xformer_lab.cli.resolve import model_config, parser
from xformer_lab.cli.train import check_feasible
from xformer_lab.data.module import TaskData
from xformer_lab.hashing import fingerprint
from xformer_lab.runs.folder import Result
from xformer_lab.runs.ownership import earlier_result
from xformer_lab.studies.launch import Job
from xformer_lab.training.run import first_result


@dataclass(frozen=True)
class Checked:
    """A run that this machine can make, and what the data says of it."""

    plan: Planned
    devices: int
    gpus: bool
    fresh: Result
    test_data: str | None  # the test set's fingerprint, if it is to be scored
    ended: bool = False  # before this command: it finished or diverged

    def training(self) -> Job | None:
        if self.ended:
            return None
        arguments = ["fit", "--config", json.dumps(self.plan.config)]
        return Job(arguments, self.plan.folder.log_file, self.devices, self.gpus)

    def testing(self) -> Job | None:
        folder = self.plan.folder
        result = folder.result() if folder.exists() else self.fresh
        scored = result.evaluations.get("test", {}).get("data")
        if result.status != "finished" or scored == self.test_data:
            return None
        # The data may have moved since the run was trained.
        settings = {key: self.plan.config[key] for key in ("run_dir", "data", "wandb")}
        return Job(["test", "--config", json.dumps(settings)], folder.log_file, 1, self.gpus)


def check(runs: list[Planned], test: bool) -> list[Checked]:
    """This prepares the data. With `test`, a test set must exist."""
    quieten_lightning()
    datasets: dict[str, TaskData] = {}
    rows: dict[str, Checked] = {}
    checked = []
    for run in runs:
        config = run.config
        if run.label not in rows:
            with blaming(run.label):
                data = datasets.setdefault(fingerprint(config["data"]), TaskData(**config["data"]))
                check_feasible(config, data)
                built = parser().instantiate(parser().parse_object(config))
                trainer = make_trainer(built.trainer.as_dict())
                rows[run.label] = Checked(
                    run,
                    trainer.num_devices,
                    trainer.strategy.root_device.type == "cuda",
                    first_result(config, model_config(config, data.interface()), data),
                    data.evaluation("test").fingerprint if test else None,
                )
        earlier = earlier_result(run.folder, config, rows[run.label].fresh)
        ended = earlier is not None and earlier.status in ("finished", "diverged")
        checked.append(replace(rows[run.label], plan=run, ended=ended))
    return checked
