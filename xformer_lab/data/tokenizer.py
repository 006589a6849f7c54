"""The joint SentencePiece vocabulary: byte-pair encoding that leaves the text as it is."""

import hashlib
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import sentencepiece

from xformer_lab.data.readers import tidy
from xformer_lab.errors import UserError, require
from xformer_lab.hashing import fingerprint
from xformer_lab.symbols import BOS, EOS, PAD, UNK

DEFAULT_VOCAB_SIZE = 8000
BYTES_FROM = 1000  # a smaller vocabulary has better uses for 256 pieces than spelling out bytes
_LONGEST_WORD = 1000  # characters; the trainer skips what is over 4,192 bytes


class Tokenizer:
    def __init__(self, model: bytes) -> None:
        require(bool(model), "The tokenizer's file is empty.")
        try:
            self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        except (RuntimeError, ValueError):
            raise UserError("The tokenizer's file is damaged: no SentencePiece model.") from None
        self.model = model
        self.size: int = self._processor.get_piece_size()
        self.fingerprint = fingerprint(hashlib.sha256(model).hexdigest())

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each text, with no BOS or EOS."""
        # SentencePiece cannot tell its own mark for a space from one in the text.
        return self._processor.encode([tidy(text.replace("▁", " ")) for text in texts])

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        # Byte pieces can spell a line break, which would put the output out of step.
        return [tidy(self._processor.decode([int(i) for i in sentence])) for sentence in ids]

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self._processor.id_to_piece(int(i)) for i in ids]


def train_tokenizer(sentences: Iterable[str], size: int | None) -> Tokenizer:
    """Exactly `size` pieces or, for None, as many as the text supports up to the default."""
    words: Counter[str] = Counter()
    for sentence in sentences:
        words.update(sentence.split())
    below, above = [], []  # the nearest sizes that are possible
    wanted = DEFAULT_VOCAB_SIZE if size is None else size
    for spell_bytes in (wanted >= BYTES_FROM, wanted < BYTES_FROM):
        try:
            tokenizer = _train(words, wanted, spell_bytes)
        except (RuntimeError, ValueError) as error:
            needed = re.search(r"smaller than required_chars\. \d+ vs (\d+)", str(error))
            if needed is None:
                raise
            above.append(int(needed[1]))
        else:
            if size in (None, tokenizer.size):
                return tokenizer
            below.append(tokenizer.size)
    if not below:
        advice = f"too small for this corpus. The smallest possible is {min(above)}"
    elif not above:
        advice = f"too large for this corpus. The largest possible is {max(below)}"
    else:
        advice = f"not possible for this corpus. The nearest sizes are {below[0]} and {above[0]}"
    raise UserError(f"data.vocab_size {wanted} is {advice}.")


def _train(words: Counter[str], size: int, spell_bytes: bool) -> Tokenizer:
    """At most `size` pieces. No piece spans two words, so their counts are all that BPE needs."""
    model = io.BytesIO()
    # Web text holds thousands of stray characters, which bytes can spell.
    spell_rare = spell_bytes and len(set().union(*words)) > 256
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(f"{word[:_LONGEST_WORD]}\t{n}" for word, n in sorted(words.items())),
        input_format="tsv",
        model_writer=model,
        model_type="bpe",
        vocab_size=min(max(size, EOS + 1), 2**24),  # beyond these it fails without naming a limit
        hard_vocab_limit=False,
        byte_fallback=spell_bytes,
        character_coverage=0.9999 if spell_rare else 1.0,
        normalization_rule_name="identity",
        pad_id=PAD,
        unk_id=UNK,
        bos_id=BOS,
        eos_id=EOS,
        num_threads=4,  # stored in the model, so it must not follow the machine
        minloglevel=2,
    )
    return Tokenizer(model.getvalue())
