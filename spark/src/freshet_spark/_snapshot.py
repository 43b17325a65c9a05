"""Pins a state of a database, or of each shard, for as long as Spark reads it."""

import atexit
import datetime
import json
import secrets
from collections.abc import Sequence
from functools import partial

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from ._aggregate import aggregate, backticked
from ._command import Command, Flag, FreshetError, Location, absolute, columns_flag, databases, each, names
from ._join import join
from ._source import FreshetDataSource, Pinned

_TAG_PREFIX = "freshet-spark-"


class Snapshot:
    """Every table of a database, or of a set of shards, with each write acknowledged before now.

    It creates a tag in each database, which keeps its files from collection until close deletes
    it. DataFrames are lazy, so finish with them first. A snapshot that is still open is closed
    when Python exits; delete_tags clears up after a driver that was killed.

    With at, it reads a tag or version that exists, and creates and deletes nothing.
    """

    def __init__(
        self, spark: SparkSession, location: Location, *, at: str | int | None = None, branch: str | None = None
    ) -> None:
        self._spark, self._location, self._branch = spark, absolute(location), branch
        self._databases = databases(self._location)
        self._tagged: set[str] = set()
        self._at = _TAG_PREFIX + secrets.token_hex(8) if at is None else str(at)
        if at is None:
            atexit.register(self.close)
            try:
                each(self._tag, self._databases)
            except BaseException:
                self.close()
                raise

    def __enter__(self) -> "Snapshot":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def at(self) -> str:
        """The tag or version, as the command's --at takes it."""
        return self._at

    def close(self) -> None:
        """Deletes the tags that the snapshot created. After a failure it can be called again."""
        each(self._untag, list(self._tagged))
        atexit.unregister(self.close)

    def read(
        self,
        table: str,
        *,
        columns: str | Sequence[str] | None = None,
        where: Column | str | None = None,
        prefilter: str | None = None,
        sort: str | Sequence[str] = (),
        descending: bool = False,
        limit: int | None = None,
    ) -> DataFrame:
        """Returns the live rows of a table, with a partition for each generation and memtable.

        Only the given columns are read. where is a Spark condition, as for DataFrame.where, and
        Freshet applies those parts of it that mean the same there. Spark applies the other parts,
        and any later select or where. prefilter is a Freshet filter, which can look into JSON and maps.

        The rows are sorted by the columns in sort, with NULLs last, and cut to limit. Without a
        where, each task then reads only its own first rows.
        """
        wanted, order = None if columns is None else names(columns), names(sort)
        needed = wanted and wanted + [name for name in order if name not in wanted]
        if needed and where is not None:
            # Spark does not tell which columns a condition uses. One too many only costs time.
            text = str(where).replace("`", "").lower()
            stored = Pinned(self._databases[:1], table, self._at, self._branch).schema().names
            needed = needed + [name for name in stored if name not in needed and name.replace("`", "").lower() in text]
        self._spark.dataSource.register(FreshetDataSource)
        options = {"table": table, "at": self._at, "columns": json.dumps(needed), "pushFilters": str(where is not None)}
        if self._branch:
            options["branch"] = self._branch
        if prefilter:
            options["prefilter"] = prefilter
        if limit is not None and where is None:  # Spark never says whether it has kept part of a where
            options["top"] = json.dumps({"sort": order, "descending": descending, "limit": limit})
        rows = self._spark.read.format(FreshetDataSource.name()).options(**options).load(self._location)
        if where is not None:
            self._spark.conf.set("spark.sql.python.filterPushdown.enabled", "true")
            # The second condition is always true, but Spark moves no filter past one that is not
            # deterministic. Every scan of this load then has the same filters, as its reader needs.
            rows = rows.where(where).where(F.spark_partition_id() >= 0)
        if order:
            rows = rows.orderBy(*map(F.desc_nulls_last if descending else F.asc_nulls_last, map(backticked, order)))
        if limit is not None:
            rows = rows.limit(limit)
        return rows.select(*map(backticked, wanted)) if wanted and wanted != needed else rows

    def aggregate(
        self,
        table: str,
        *,
        by: str | Sequence[str] = (),
        prefilter: str | None = None,
        **measures: tuple[str, str],
    ) -> DataFrame:
        """Returns a row for each group, with the columns in by and one for each of measures.

        A measure is count, sum, min or max, and a column: n=("count", "*"). Freshet summarises
        each shard, and Spark merges the groups, which pass through the driver.
        """
        pinned = Pinned(self._databases, table, self._at, self._branch)
        return aggregate(self._spark, pinned, names(by), prefilter, measures)

    def nearest(
        self,
        queries: DataFrame,
        table: str,
        *,
        on: str,
        k: int = 10,
        column: str | None = None,
        columns: str | Sequence[str] | None = None,
        prefilter: str | None = None,
        metric: str | None = None,
        ef: int | None = None,
        exact: bool = False,
        into: str = "neighbour",
        tasks: int | None = None,
    ) -> DataFrame:
        """Joins each query to the k live rows of a table that are nearest to its vector in on.

        The result has the columns of queries, then a struct named into with the given columns of
        the row, its _distance, and its _rank from 1. A NULL vector has no rows. prefilter is a
        Freshet filter, which applies before the top k; literal spells a value for it. column,
        metric, ef and exact are as for freshet search. Unless tasks is given, the queries are
        counted to choose it.
        """
        wanted = None if columns is None else names(columns)
        flags: dict[str, Flag] = {"queries": "-", "k": k, "columns": columns_flag(wanted or []), "where": prefilter}
        flags |= {"column": column, "metric": metric, "ef": ef, "exact": exact}
        pinned = Pinned(self._databases, table, self._at, self._branch)
        searches = [pinned.command("search", database, **flags) for database in self._databases]
        return join(queries, searches, on=on, k=k, columns=wanted, into=into, tasks=tasks)

    def _tag(self, database: str) -> None:
        Command("tag create", [database, self._at], {"branch": self._branch}).run()
        self._tagged.add(database)

    def _untag(self, database: str) -> None:
        _delete_tag(database, self._at, self._branch)
        self._tagged.discard(database)


def delete_tags(location: Location, *, older_than: datetime.timedelta, branch: str | None = None) -> int:
    """Deletes the tags of snapshots that were never closed, and returns their number.

    A job that still reads one of them fails, so older_than should outlast the longest job.
    """
    before = datetime.datetime.now(datetime.timezone.utc) - older_than
    return sum(each(partial(_delete_tags_in, before=before, branch=branch), databases(absolute(location))))


def _delete_tags_in(database: str, before: datetime.datetime, branch: str | None) -> int:
    old = [name for name, created in _tags(database, branch).items() if created <= before]
    for name in old:
        _delete_tag(database, name, branch)
    return len(old)


def _tags(database: str, branch: str | None) -> dict[str, datetime.datetime]:
    tags = Command("tag list", [database], {"branch": branch}).table().to_pylist()
    return {tag["name"]: tag["created"] for tag in tags if tag["name"].startswith(_TAG_PREFIX)}


def _delete_tag(database: str, name: str, branch: str | None) -> None:
    try:
        Command("tag delete", [database, name], {"branch": branch}).run()
    except FreshetError:
        if name in _tags(database, branch):  # else someone was quicker
            raise
