"""Transcripts: a table's cell holds the text itself, or the path of a .txt or .cha file."""

import re
from pathlib import Path

from neurojax.errors import InputError

TRANSCRIPT_SUFFIX = re.compile(r"\.(?:txt|cha|TXT|CHA)$")
OTHER_DOCUMENT = re.compile(r"\S+\.(?:docx?|pdf|rtf|odt|json|srt|vtt|textgrid|csv)", re.IGNORECASE)
MOST_BYTES = 2**22


def read_transcript(cell: str) -> str:
    if OTHER_DOCUMENT.fullmatch(cell):  # a file's name is no speech, and may well give the label
        raise InputError(f"{cell}: A transcript is plain text. Save it as .txt.")
    if not TRANSCRIPT_SUFFIX.search(cell):
        return cell
    try:
        if Path(cell).stat().st_size > MOST_BYTES:
            raise InputError(f"{cell}: The transcript is over {MOST_BYTES:,} bytes. Cut it.")
        return Path(cell).read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{cell}: The transcript is not UTF-8. Save it as that.") from error
    except OSError as error:
        raise InputError(
            f"{cell}: It cannot be read ({error.strerror}). Check the path."
        ) from error
