"""A model's request and answer bodies, as OpenAPI describes them. Handlers check bodies by the tasks' own rules."""

from typing import Any

from gapless.table.schema import Schema

Json = dict[str, Any]

_ERRORS = {
    400: "The body is not JSON",
    401: "The token is missing or wrong",
    404: "There is no such stream",
    410: "The stream was evicted; its next reading starts afresh",
    413: "The body or the table is over the limit",
    422: "The readings cannot be used; nothing has changed",
    429: "There is no room for a new stream",
    503: "Too many tables are waiting",
}


def _object(properties: Json, *required: str) -> Json:
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def _each(values: Json) -> Json:
    return {"type": "object", "additionalProperties": values}


def _array(items: Json) -> Json:
    return {"type": "array", "items": items}


def _cells(schema: Schema, series: bool) -> Json:
    cells: Json = {}
    if schema.time:
        cells[schema.time] = {"type": ["string", "number"], "description": "ISO 8601, or seconds"}
    if schema.series and series:
        cells[schema.series] = {"type": ["string", "integer"]}
    cells |= {name: {"type": ["number", "null"]} for name in schema.sensors}
    return cells | {
        name: {"type": ["string", "null"], "examples": levels} for name, levels in schema.categories.items()
    }


def operation(body: Json | None, answer: Json, *errors: int, csv: bool = False) -> Json:
    def content(schema: Json, csv: bool = False) -> Json:
        return {"application/json": {"schema": schema}} | ({"text/csv": {"schema": {"type": "string"}}} if csv else {})

    problem = content(_object({"error": {"type": "string"}}, "error"))
    responses = {str(code): {"description": _ERRORS[code], "content": problem} for code in (401, *errors)}
    described = {"responses": {"200": {"description": "The answer", "content": content(answer, csv)}, **responses}}
    return described | ({"requestBody": {"required": True, "content": content(body, csv)}} if body else {})


def table_operation(kind: str, schema: Schema) -> Json:
    cells = _cells(schema, series=True)
    forms = {"rows": _array(_object(cells)), "columns": _object({name: _array(cell) for name, cell in cells.items()})}
    extra = {"future": {"oneOf": list(forms.values())}, "level": {"type": "number", "default": 0.9}}
    body = {
        "oneOf": [_object({name: form} | (extra if kind == "forecast" else {}), name) for name, form in forms.items()]
    }
    absent = _array({"type": "string"}) | {"description": "Inputs that the table lacks, counted as missing"}
    answer = _object({"rows": _array(_each({})), "columns": _each(_array({})), "absent": absent}, "absent")
    return operation(body, answer, 400, 413, 422, 503, csv=True)


def stream_operations(schema: Schema, outputs: list[str]) -> dict[str, Json]:
    reading = _object(_cells(schema, series=False))
    answer = _object(
        {name: {} for name in outputs}
        | {"status": {"enum": ["ok", "degraded", "stale"]}}
        | {"new_stream": {"const": True, "description": "Present when this reading started the stream"}}
    )
    refusal = _object({"error": {"type": "string"}, "code": {"type": "integer"}}, "error", "code")
    named = {"parameters": [{"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}]}
    return {
        "one": operation(reading, answer, 400, 410, 413, 422, 429) | named,
        "many": operation(_each(reading), _each({"anyOf": [answer, refusal]}), 400, 413, 422),
        "latest": operation(None, answer, 404, 410) | named,
        "end": operation(None, _object({"ended": {"type": "string"}}), 404) | named,
    }
