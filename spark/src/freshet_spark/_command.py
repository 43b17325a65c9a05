"""Runs the freshet command.

A child has at most one pipe, and its other streams are temporary files. Neither side can then wait
for the other on a second pipe, and no thread has to read Spark's iterators.
"""

import csv
import io
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, TypeVar

import pyarrow as pa
from pyspark import TaskContext

Location = str | os.PathLike[str]
Flag = str | int | bool | Sequence[str] | None

_T = TypeVar("_T")
_R = TypeVar("_R")

_STDERR_BYTES = 16 << 10
_CHUNK_BYTES = 64 << 20


class FreshetError(RuntimeError):
    """The freshet command failed. The message ends with its standard error."""


@dataclass(frozen=True)
class Command:
    """One command line. No operand or value can pass for a flag, and no shell reads them."""

    verb: str
    operands: Sequence[str]
    flags: dict[str, Flag] = field(default_factory=dict)

    def run(self, rows: pa.RecordBatchReader | None = None) -> None:
        """Runs the command, with any rows as its standard input."""
        self._feed(rows, subprocess.DEVNULL)

    def number(self) -> int:
        """Returns the number that the command prints."""
        with tempfile.TemporaryFile() as out:
            self._feed(None, out)
            out.seek(0)
            return int(out.read())

    def table(self, rows: pa.Table | None = None) -> pa.Table:
        """Returns all that the command prints, given any rows as its standard input."""
        with tempfile.TemporaryFile() as out:
            self._feed(None if rows is None else rows.to_reader(), out, "--format=arrow")
            out.seek(0)
            return pa.ipc.open_stream(out).read_all()

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yields what the command prints, as it comes. Closing the iterator ends the command."""
        with self._child(subprocess.DEVNULL, subprocess.PIPE, "--format=arrow") as child:
            yield from pa.ipc.open_stream(child.stdout)

    def _feed(self, rows: pa.RecordBatchReader | None, out: int | IO[bytes], *more: str) -> None:
        with self._child(subprocess.DEVNULL if rows is None else subprocess.PIPE, out, *more) as child:
            if rows is not None:
                # No with block: it would end the stream after an exception, and pass it off as whole.
                writer = pa.ipc.new_stream(child.stdin, rows.schema)
                for batch in rows:
                    writer.write_batch(batch)
                writer.close()

    @contextmanager
    def _child(self, stdin: int, stdout: int | IO[bytes], *more: str) -> Iterator["subprocess.Popen[bytes]"]:
        binary = os.environ.get("FRESHET_BIN") or "freshet"
        argv = [binary, *self.verb.split(), *self._flags(), *more, "--", *self.operands]
        broken = (OSError, pa.ArrowInvalid) if stdout == subprocess.PIPE else (BrokenPipeError,)
        with tempfile.TemporaryFile() as stderr:
            try:
                child = subprocess.Popen(argv, stdin=stdin, stdout=stdout, stderr=stderr, env=_environment())
            except (FileNotFoundError, PermissionError) as e:
                raise FreshetError(
                    f"cannot run {binary}: {e.strerror}; put the freshet command on PATH, or name it in"
                    " FRESHET_BIN, on the driver and every executor"
                ) from e
            try:
                yield child
            except broken as e:
                _finish(child)  # a child that fails breaks its pipe, and knows why
                raise self._failure(child, stderr) from e
            except BaseException:
                # SIGTERM lets a writer close, so that the next one needs no takeover.
                child.terminate()
                _finish(child)
                raise
            if _finish(child) != 0:
                raise self._failure(child, stderr)

    def _flags(self) -> Iterator[str]:
        for name, value in self.flags.items():
            if value is True:
                yield f"--{name}"
            elif value is None or value is False:
                continue
            elif isinstance(value, str | int):
                yield f"--{name}={value}"
            else:
                yield from (f"--{name}={each}" for each in value)

    def _failure(self, child: "subprocess.Popen[bytes]", stderr: IO[bytes]) -> FreshetError:
        stderr.seek(0)
        said = stderr.read(_STDERR_BYTES).decode(errors="replace").strip()
        return FreshetError(f"freshet {self.verb} {self.operands[0]} ended with status {child.returncode}: {said}")


def _finish(child: "subprocess.Popen[bytes]") -> int:
    for pipe in (child.stdin, child.stdout):
        if pipe is not None:
            with suppress(OSError):  # the exit status says more
                pipe.close()
    return child.wait()


def _environment() -> dict[str, str]:
    """Holds the child of a task to the task's cores, unless GOMAXPROCS is set."""
    task = TaskContext.get()
    return ({"GOMAXPROCS": str(task.cpus())} if task else {}) | dict(os.environ)


def absolute(location: Location) -> str:
    """Returns a location that means the same in an executor's working directory."""
    text = os.fspath(location)
    if not text:
        raise ValueError("the path is empty")
    return text if "://" in text or text.startswith("s3:") else os.path.abspath(text)


def names(columns: str | Sequence[str]) -> list[str]:
    """Takes a lone string for one name, not for its letters."""
    return [columns] if isinstance(columns, str) else list(columns)


def name_list(columns: Sequence[str]) -> str | None:
    """Spells names for --key, which reads a line of CSV."""
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL, lineterminator="").writerow(columns)
    return line.getvalue() or None


def columns_flag(columns: Sequence[str]) -> str | None:
    """Spells names for --columns. That trims them, so a name with outer spaces takes all columns."""
    return name_list(columns) if all(name == name.strip() for name in columns) else None


def databases(location: str) -> list[str]:
    """Returns the shards at a location, or the location itself if it is one database."""
    return Command("shard list", [location]).table()["location"].to_pylist() or [location]


def each(step: Callable[[_T], _R], items: Iterable[_T]) -> list[_R]:
    """Maps a step that runs a command over items, several at a time."""
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(step, items))


def chunks(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    """Regroups batches into tables of bounded rows and bytes, each worth a run of the command."""
    held: list[pa.RecordBatch] = []
    count = size = 0
    for batch in batches:
        while batch.num_rows:
            head, batch = batch.slice(0, rows - count), batch.slice(min(rows - count, batch.num_rows))
            held.append(head)
            count, size = count + head.num_rows, size + head.nbytes
            if count == rows or size >= _CHUNK_BYTES:
                yield pa.Table.from_batches(held)
                held, count, size = [], 0, 0
    if held:
        yield pa.Table.from_batches(held)
