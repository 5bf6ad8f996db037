"""A transcript as numbers. Words are hashed, so no vocabulary is fitted or saved."""

import re
import unicodedata
import zlib
from itertools import pairwise

import numpy as np

from neurojax.errors import InputError

BUCKETS = 1024
SPAN = 25  # words; variety is measured in spans of one length, since it falls with a text's
FILLERS = frozenset({"uh", "um", "uhm", "er", "erm", "eh", "ehm", "hm", "hmm", "mm"})
WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\d_]+(?:'[^\W\d_]+)*")


def participant_speech(text: str) -> str:
    """Of a CHAT transcript, the participant's turns alone: its headers give the diagnosis."""
    if not re.search(r"^(@Begin|\*PAR:)", text, re.MULTILINE):
        return text
    turns = re.findall(r"^\*PAR:(.*(?:\n\t.*)*)", text, re.MULTILINE)
    return re.sub(r"\[[^\]]*\]|&=\S+|\x15[^\x15]*\x15", " ", " ".join(turns))


def text_measures(text: str) -> dict[str, float]:
    """Measures of fluency, then the root frequency of the words and word pairs in each bucket."""
    text = unicodedata.normalize("NFKC", participant_speech(text)).casefold().replace("’", "'")
    words = WORD.findall(text)
    if not words:
        raise InputError("The transcript has no words (in CHAT, none by *PAR).")
    spans = [words[i : i + SPAN] for i in range(0, max(len(words) - SPAN, 0) + 1, 5)]
    sentences = sum(bool(WORD.search(part)) for part in re.split(r"[.?!。]", text))
    terms = [*words, *map(" ".join, pairwise(words))]
    counts = np.bincount([zlib.crc32(t.encode()) % BUCKETS for t in terms], minlength=BUCKETS)
    return {
        "log_words": np.log(len(words)),
        "variety": float(np.mean([len(set(span)) / len(span) for span in spans])),
        "word_length": sum(map(len, words)) / len(words),
        "log_sentence_length": np.log(len(words) / sentences),
        "filler_share": sum(word in FILLERS for word in words) / len(words),
        "repeat_share": sum(a == b for a, b in pairwise(words)) / len(words),
        **{f"bucket_{n}": value for n, value in enumerate(np.sqrt(counts / len(terms)))},
    }
