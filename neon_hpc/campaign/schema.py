"""JSON Schemas for editors, from the dataclasses that validate the files."""

from collections.abc import Mapping

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaValue

from neon_hpc.campaign.campaign import CampaignFile
from neon_hpc.runtime.site import Site
from neon_hpc.stages.base import stage_class, stage_kinds
from neon_hpc.stages.problem_entry import FORMULAS, problem_class, problem_kinds
from neon_hpc.stages.sweep.python.function import FUNCTION
from neon_hpc.text.trees import leaves

DRAFT = "http://json-schema.org/draft-07/schema#"


def site_schema() -> JsonSchemaValue:
    """Give the schema of a site file."""
    definitions, names = _definitions([Site])
    return {"$schema": DRAFT, **definitions[names[Site]], "definitions": definitions}


def campaign_schema() -> JsonSchemaValue:
    """Give the schema of a campaign file, with every kind of problem and stage that is installed."""
    problems = {kind: problem_class(kind) for kind in problem_kinds()}
    stages = {kind: stage_class(kind).settings_class for kind in stage_kinds()}
    definitions, names = _definitions([CampaignFile, *problems.values(), *stages.values()])
    for kind, schema in problems.items():
        properties = definitions[names[schema]]["properties"]
        for item in _items_of_lists(properties, definitions):
            definitions[item]["properties"]["repeat"] = {"type": ["object", "string"]}
        if kind != FUNCTION:
            properties[FORMULAS] = {"type": "object"}
    root = definitions.pop(names[CampaignFile])
    root["properties"]["problems"] = _by_kind({kind: names[schema] for kind, schema in problems.items()})
    root["properties"]["stages"] = _by_kind({kind: names[schema] for kind, schema in stages.items()})
    return {"$schema": DRAFT, **root, "definitions": definitions}


def _definitions(classes: list[type]) -> tuple[dict[str, JsonSchemaValue], dict[type, str]]:
    """Give the definitions of these dataclasses and of all within them, and the name of each one's own."""
    places, whole = TypeAdapter.json_schemas(
        [(schema, "validation", TypeAdapter(schema)) for schema in classes], ref_template="#/definitions/{model}"
    )
    definitions = {name: _as_typed(node) | {"additionalProperties": False} for name, node in whole["$defs"].items()}
    return definitions, {schema: _name_in(places[schema, "validation"]["$ref"]) for schema in classes}


def _as_typed(node: JsonSchemaValue) -> JsonSchemaValue:
    """Allow text for any value that is not fixed: arithmetic, a length with its unit, or a variable's name."""
    node = {key: value for key, value in node.items() if key != "title"}
    if "properties" in node:
        properties = node["properties"].items()
        node["properties"] = {key: value if "const" in value else _or_text(value) for key, value in properties}
    if "anyOf" in node:
        node["anyOf"] = list(map(_as_typed, node["anyOf"]))
    for key in ("items", "additionalProperties"):
        if isinstance(node.get(key), dict):
            node[key] = _or_text(node[key])
    if "prefixItems" in node:  # which draft 7 spells as a list of items
        node["items"] = list(map(_or_text, node.pop("prefixItems")))
    return node


def _or_text(node: JsonSchemaValue) -> JsonSchemaValue:
    typed = _as_typed(node)
    if node.get("type") == "string" and "enum" not in node:  # as pydantic also describes a complex number
        return {**typed, "type": ["string", "number"]}
    options = typed.pop("anyOf") if "anyOf" in typed else [typed]
    has_text = any(option.get("type") == "string" for option in options)
    shown = {key: node[key] for key in ("default", "description") if key in node}
    return shown | {"anyOf": [*options, {"type": ["string", "number"] if has_text else "string"}]}


def _items_of_lists(properties: JsonSchemaValue, definitions: Mapping[str, JsonSchemaValue]) -> set[str]:
    """Give the names of the dataclasses that stand in a problem's lists, or in theirs, where each may be repeated."""
    items = {_name_in(str(value)) for path, value in leaves(properties) if path[-1] == "$ref" and "items" in path}
    return items.union(*(_items_of_lists(definitions[item]["properties"], definitions) for item in items))


def _name_in(reference: str) -> str:
    return reference.rpartition("/")[2]


def _by_kind(definitions: Mapping[str, str]) -> JsonSchemaValue:
    """Give the schema of named entries, each of which follows the definition that its `kind` chooses."""
    cases = [
        {
            "if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]},
            "then": {"$ref": f"#/definitions/{name}"},
        }
        for kind, name in definitions.items()
    ]
    kinds = {"kind": {"enum": list(definitions)}}
    entry = {"type": "object", "properties": kinds, "required": ["kind"], "allOf": cases}
    return {"type": "object", "additionalProperties": entry}
