"""Collects the texts of the benchmarks, one a line, in a folder outside the repository.

    python texts.py FOLDER

It needs Debian's apt, and numpy.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np


def run(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def descriptions(work: Path) -> Iterator[str]:
    """Yields the summary and each paragraph of every Debian package's description."""
    (work / "partial").mkdir()
    run("apt-get", "update", "-o", "Acquire::Languages=en", "-o", f"Dir::State::Lists={work}")
    for path in sorted(work.glob("*_Translation-en*")):
        text = run("/usr/lib/apt/apt-helper", "cat-file", path)
        for summary, body in re.findall(r"^Description-en: (.*)\n((?: .*\n)*)", text, re.MULTILINE):
            yield summary
            yield from body.split("\n .\n")


def glosses(work: Path) -> Iterator[str]:
    """Yields WordNet's definitions and examples."""
    run("apt-get", "download", "wordnet-base", cwd=work)
    run("dpkg-deb", "--extract", next(work.glob("wordnet-base*.deb")), work)
    for path in sorted(work.glob("usr/share/wordnet/data.*")):
        for gloss in re.findall(r"^\d.* \| (.*)", path.read_text(encoding="utf-8"), re.MULTILINE):
            yield from (part.strip(' "') for part in gloss.split(";"))


def texts(folder: Path) -> list[str]:
    """Returns distinct texts of four words or more, in random order."""
    path = folder / "texts.txt"
    if not path.exists():
        with tempfile.TemporaryDirectory() as work:
            found = [text.split() for text in (*descriptions(Path(work)), *glosses(Path(work)))]
        distinct = sorted({" ".join(words).lower(): " ".join(words) for words in found if len(words) >= 4}.values())
        np.random.default_rng(1).shuffle(distinct)
        path.write_text("\n".join(distinct), encoding="utf-8")
    return path.read_text(encoding="utf-8").split("\n")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    print(len(texts(Path(sys.argv[1]))), "texts")
