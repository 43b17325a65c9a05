"""The least that an adapter can be: one table in a dict."""

import json
import operator
import sys
from typing import Any

COMPARE = {"=": "eq", "in": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def truth(f: Any, row: Any) -> int:
    """Evaluates a filter: 1 is true, -1 false and 0 unknown."""
    if "operands" in f:
        parts = [truth(operand, row) for operand in f["operands"]]
        return {"and": min(parts), "or": max(parts), "not": -parts[0]}[f["op"]]
    if f["op"] == "is null":
        return 1 if row.get(f["column"]) is None else -1
    a, holds = row.get(f["column"]), getattr(operator, COMPARE[f["op"]])
    return max(0 if a is None or b is None else 1 if holds(a, b) else -1 for b in f["values"])


for line in sys.stdin.buffer:
    request = json.loads(line, object_hook=lambda o: int(o["$int"]) if "$int" in o else o)
    result: Any = None
    match request["call"]:
        case "hello":
            result = {"protocol": 1}
        case "open":
            rows: dict[Any, Any] = {}
            key_of = operator.itemgetter(*request["tables"][0]["key"])
        case "write":
            for op in request["ops"]:
                rows |= {key_of(row): row if op["kind"] == "put" else None for row in op["rows"]}
        case "get":
            result = rows.get(key_of(request["key"]))
        case "scan":
            where = request["where"]
            result = [row for row in rows.values() if row and (not where or truth(where, row) == 1)]
    print(json.dumps({"id": request["id"], "result": result}), flush=True)
