"""The adapter's side of docs/lsmtest-protocol.md, for an engine that is a Python object."""

import json
import os
import sys
import traceback
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

Json = dict[str, Any]
Row = dict[str, Any]


class Vector(list[float]):
    """The value of a vector column. Any other list is one of integers."""


def timestamp(text: str) -> datetime:
    if len(text.partition(".")[2]) > len("123456Z"):
        raise ValueError(f"a datetime cannot hold the nanoseconds of {text}")
    return datetime.fromisoformat(text)


PARSERS: dict[str, Callable[[Any], Any]] = {
    "$int": int,
    "$float": float,
    "$decimal": Decimal,
    "$date": date.fromisoformat,
    "$timestamp": timestamp,
    "$uuid": UUID,
    "$binary": bytes.fromhex,
    "$vector": lambda numbers: Vector(map(float, numbers)),
}


def decode(members: Json) -> Any:
    tag = next(iter(members), "")
    return PARSERS[tag](members[tag]) if tag in PARSERS else members


def encode(value: Any) -> Any:
    match value:
        case Vector():
            return {"$vector": value}
        case list():
            return [encode(item) for item in value]
        case dict():
            return {name: encode(item) for name, item in value.items()}
        case float():
            return {"$float": str(value)}
        case Decimal():
            return {"$decimal": str(value)}
        case datetime():
            return {"$timestamp": value.isoformat()}
        case date():
            return {"$date": value.isoformat()}
        case UUID():
            return {"$uuid": str(value)}
        case bytes():
            return {"$binary": value.hex()}
    return value


def serve(hello: Json, open_engine: Callable[..., Any]) -> None:
    """Answers requests until the input ends. Each calls the method of its name, with its members as keywords."""
    # Whatever a library prints goes to standard error, and cannot pass for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    objects: dict[str, Any] = {}

    def answer(request: Json) -> Any:
        call, on, name = request.pop("call"), request.pop("on", ""), request.pop("as", None)
        if call == "hello":
            return {"protocol": 1, **hello}
        if call == "open":
            objects[""] = open_engine(**request)
            return None
        result = getattr(objects.pop(on) if call in ("close", "release") else objects[on], call)(**request)
        if name is None:
            return encode(result)
        objects[name] = result
        return None

    for line in sys.stdin.buffer:
        request = json.loads(line, object_hook=decode)
        reply = {"id": request.pop("id")}
        try:
            reply["result"] = answer(request)
        except Exception as error:
            traceback.print_exc()
            reply["error"] = f"{type(error).__name__}: {error}"
        print(json.dumps(reply), file=replies, flush=True)
