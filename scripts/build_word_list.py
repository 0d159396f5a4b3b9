"""Writes core/passdown/redact/words.txt: the words that are common in Python's standard library."""

import re
import sysconfig
from collections import Counter
from pathlib import Path

MIN_FILE_COUNT = 3
OUTPUT_PATH = Path(__file__).parents[1] / "core/passdown/redact/words.txt"


def main() -> None:
    root = Path(sysconfig.get_path("stdlib"))
    file_counts: Counter[str] = Counter()
    for path in root.rglob("*.py"):
        if {"test", "idle_test", "site-packages", "encodings"}.isdisjoint(path.parts):
            words = re.findall(r"[A-Z]?[a-z]{2,}", path.read_text(errors="replace"))
            file_counts.update({word.lower() for word in words if 3 <= len(word) <= 14})
    common = sorted(word for word, count in file_counts.items() if count >= MIN_FILE_COUNT)
    lines = re.findall(r"(.{1,99}) ", " ".join(common) + " ")
    OUTPUT_PATH.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
