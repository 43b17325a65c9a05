"""Rewrite the answers in duckdb.txt, beside this file, with those of DuckDB."""

import json
from pathlib import Path

import duckdb


def sql(value: object, kind: str) -> str:
    if value is None:
        return f"NULL::{kind}"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    quoted = "'" + text.replace("'", "''") + "'"
    if kind == "BLOB":
        return f"unhex({quoted})"
    return f"{quoted}::JSON::{kind}" if isinstance(value, (list, dict)) else f"{quoted}::{kind}"


def main() -> None:
    path = Path(__file__).with_name("duckdb.txt")
    lines = path.read_text(encoding="utf-8").splitlines()
    columns = [line.split(" | ") for line in lines if line.startswith("column ")]
    names = ", ".join('"' + name.removeprefix("column ") + '"' for name, _, _ in columns)
    cells = [[sql(v, kind) for v in json.loads(values)] for _, kind, values in columns]
    rows = ", ".join(f"({n}, {', '.join(row)})" for n, row in enumerate(zip(*cells, strict=True)))
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute("SET TimeZone = 'UTC'")
    db.execute(f"CREATE TABLE t AS FROM (VALUES {rows}) v(n, {names})")
    for i, line in enumerate(lines):
        if line and not line.startswith(("#", "column ")):
            where = line.split(" | ")[-1]
            passed = {n for (n,) in db.execute(f"SELECT n FROM t WHERE {where}").fetchall()}
            lines[i] = "".join(str(n) if n in passed else "." for n in range(len(cells[0]))) + " | " + where
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
