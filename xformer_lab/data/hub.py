"""Splits of a Hugging Face dataset. `datasets` finds and downloads the files, and we read them.

What it found is remembered, so later runs need no network and all see the same revision.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from xformer_lab.data import splits, store
from xformer_lab.data.readers import TABLES, Languages, form
from xformer_lab.errors import UserError, require


def could_be_id(path: str) -> bool:
    """Whether `path` reads as `owner/name`, and not as a mistyped folder inside one that exists."""
    return (
        bool(re.fullmatch(r"\w[\w-]*/\w[\w.-]*", path, re.ASCII)) and not Path(path).parent.exists()
    )


def split_names(dataset: str, languages: Languages) -> list[str]:
    return list(_addresses(dataset, languages))


def download(dataset: str, name: str, languages: Languages) -> splits.Split:
    addresses = _addresses(dataset, languages)[name]
    for address in addresses:
        require(
            form(Path(address)) in TABLES,
            f"{dataset} keeps its {name} split in {Path(address).name}, which is not a table "
            f"({', '.join(TABLES)}). Download it, and give the folder as data.path.",
        )

    def fetch() -> list[str]:
        import datasets

        with _explained(dataset):
            return [str(file) for file in datasets.DownloadManager().download(addresses)]

    files = store.remember(
        "download", addresses, fetch, lambda files: all(Path(f).exists() for f in files)
    )
    return splits.tables(name, [Path(file) for file in files], languages)


def _addresses(dataset: str, languages: Languages) -> dict[str, list[str]]:
    """The files of each split."""

    def resolve() -> dict[str, list[str]]:
        import datasets

        with _explained(dataset):
            config = _config(dataset, datasets.get_dataset_config_names(dataset), languages)
            files = datasets.load_dataset_builder(dataset, config).config.data_files
            return {str(name): list(addresses) for name, addresses in files.items()}

    return store.remember("hub", (dataset, languages), resolve)


def _config(dataset: str, configs: list[str], languages: Languages) -> str:
    if found := splits.configuration(configs, languages):
        return found
    require(
        "default" in configs or len(configs) == 1,
        f"{dataset} has no single configuration for {' and '.join(dict.fromkeys(languages))}. "
        f"It has {', '.join(configs[:20])}.",
    )
    return "default" if "default" in configs else configs[0]


@contextmanager
def _explained(dataset: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # `datasets` and its HTTP clients share no narrower class
        raise UserError(
            f"data.path {dataset} is not a folder, and could not be fetched from the Hugging Face "
            f"Hub: {error}\nCheck the name and the connection. Finished downloads are kept."
        ) from None
