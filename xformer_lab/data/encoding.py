"""Encoding a stream of pairs on several cores, into flat files that can be memory-mapped."""

import hashlib
import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from xformer_lab.data.corpus import sentence_hash
from xformer_lab.data.readers import Pair
from xformer_lab.data.tokenizer import Tokenizer
from xformer_lab.symbols import EOS

CHUNK_PAIRS = 50_000
MAX_THREADS = 8  # each holds a chunk in memory, and one reader cannot feed more


@dataclass(frozen=True)
class Sentences:
    """Sentence i is `ids[offsets[i] : offsets[i + 1]]`, and ends with EOS."""

    ids: np.ndarray  # uint16, or int32 for a vocabulary that needs it
    offsets: np.ndarray  # int64, n + 1


@dataclass(frozen=True)
class Side:
    """The files that hold one language's sentences."""

    stem: Path
    tokenizer: Tokenizer

    def sentences(self) -> Sentences:
        ids = self._map(".ids", _id_type(self.tokenizer))
        return Sentences(ids, self._map(".offsets", np.int64))

    def holds(self, sentences: Sequence[str]) -> np.ndarray:
        """For each of `sentences`, whether it is one of this side's."""
        held, wanted = self._map(".hashes", np.uint64), _hashes(sentences)
        return np.searchsorted(held, wanted, "right") > np.searchsorted(held, wanted, "left")

    def append(self, suffix: str, values: np.ndarray) -> None:
        with self.stem.with_suffix(suffix).open("ab") as file:
            file.write(values.tobytes())

    def sort_hashes(self) -> None:
        path = self.stem.with_suffix(".hashes")
        path.write_bytes(np.sort(np.fromfile(path, np.uint64)).tobytes())

    def _map(self, suffix: str, dtype: type) -> np.ndarray:
        return np.memmap(self.stem.with_suffix(suffix), dtype, "r")


@dataclass(frozen=True)
class _Encoded:
    ids: np.ndarray  # flat
    lengths: np.ndarray  # one for each sentence
    hashes: np.ndarray


def write(pairs: Iterator[Pair], sides: Sequence[Side], max_length: int) -> tuple[str, int]:
    """Returns the fingerprint of `pairs`, and how many were too long to be written."""
    content, too_long, ends = hashlib.sha256(), 0, [0] * len(sides)
    for side in sides:
        side.append(".offsets", np.zeros(1, np.int64))
    for chunk in _encoded_chunks(pairs, sides):
        content.update(np.stack([part.hashes for part in chunk], axis=1).tobytes())
        keep = np.all([part.lengths <= max_length for part in chunk], axis=0)
        too_long += int((~keep).sum())
        for i, (side, part) in enumerate(zip(sides, chunk, strict=True)):
            ids = part.ids[keep.repeat(part.lengths)]
            side.append(".ids", ids)
            side.append(".offsets", ends[i] + part.lengths[keep].cumsum(dtype=np.int64))
            side.append(".hashes", part.hashes[keep])
            ends[i] += len(ids)
    for side in sides:
        side.sort_hashes()
    return content.hexdigest()[:16], too_long


def _encoded_chunks(pairs: Iterator[Pair], sides: Sequence[Side]) -> Iterator[list[_Encoded]]:
    """In order. `Executor.map` would read the whole corpus before it gave the first."""

    def encode(chunk: list[Pair]) -> list[_Encoded]:
        return [_encode([p[i] for p in chunk], side.tokenizer) for i, side in enumerate(sides)]

    threads = min(os.cpu_count() or 1, MAX_THREADS)
    waiting: deque[Future[list[_Encoded]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        while chunk := list(islice(pairs, CHUNK_PAIRS)):
            waiting.append(pool.submit(encode, chunk))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _encode(sentences: list[str], tokenizer: Tokenizer) -> _Encoded:
    """No piece spans two words, so each distinct word is encoded once, which halves the work."""
    import pyarrow as pa
    import pyarrow.compute as pc

    words = pc.split_pattern(pa.array(sentences, pa.large_string()), " ")
    distinct = words.flatten().dictionary_encode()
    id_list = pa.large_list(pa.from_numpy_dtype(_id_type(tokenizer)))
    pieces = pa.array(tokenizer.encode(distinct.dictionary.to_pylist()), id_list)
    pieces = pieces.take(distinct.indices)  # a list of ids for each running word
    offsets = pieces.offsets.to_numpy()[words.offsets.to_numpy()]
    ids = np.insert(pieces.flatten().to_numpy(), offsets[1:], EOS)
    return _Encoded(ids, np.diff(offsets) + 1, _hashes(sentences))


def _id_type(tokenizer: Tokenizer) -> type:
    return np.uint16 if tokenizer.size <= 2**16 else np.int32


def _hashes(sentences: Sequence[str]) -> np.ndarray:
    return np.frombuffer(b"".join(map(sentence_hash, sentences)), np.uint64)
