"""JSON Schemas for editors, from the dataclasses that validate the files."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter

from neon_hpc.campaign.campaign import STAGE_KINDS, CampaignFile
from neon_hpc.runtime.site import Site
from neon_hpc.stages.sweep.problem import PROBLEM_KINDS, model_class

DRAFT = "http://json-schema.org/draft-07/schema#"
REPEATED = ("shapes", "sources", "probes")


def site_schema() -> dict[str, Any]:
    definitions, (site,) = _definitions([Site])
    return {"$schema": DRAFT, **definitions[site], "definitions": definitions}


def campaign_schema() -> dict[str, Any]:
    problems = {kind: model_class(kind).schema for kind in PROBLEM_KINDS}
    stages = {kind: pkgutil.resolve_name(own.settings) for kind, own in STAGE_KINDS.items()}
    definitions, names = _definitions([CampaignFile, *problems.values(), *stages.values()])
    root, of_problems = definitions.pop(names[0]), dict(zip(problems, names[1:], strict=False))
    for kind, name in of_problems.items():
        properties = definitions[name]["properties"]
        properties |= {} if model_class(kind).open_ended else {"outputs": {"type": "object"}}
        for item in _referred([properties.get(key) for key in REPEATED]):
            definitions[item]["properties"]["repeat"] = {"type": ["object", "string"]}
    root["properties"]["problems"] = _by_kind(of_problems)
    root["properties"]["stages"] = _by_kind(dict(zip(stages, names[1 + len(problems) :], strict=True)))
    return {"$schema": DRAFT, **root, "definitions": definitions}


def _definitions(classes: list[type]) -> tuple[dict[str, Any], list[str]]:
    adapters: Any = [(own, "validation", TypeAdapter(own)) for own in classes]
    places, whole = TypeAdapter.json_schemas(adapters, ref_template="#/definitions/{model}")
    definitions = {name: _as_typed(own) | {"additionalProperties": False} for name, own in whole["$defs"].items()}
    return definitions, [_referred(places[own, "validation"])[0] for own in classes]


def _as_typed(node: Any) -> Any:
    """Any value that is not fixed may be typed as text: arithmetic, a length with its unit, or a variable's name."""
    node = {key: value for key, value in node.items() if key != "title"}
    if "properties" in node:
        node["properties"] = {key: own if "const" in own else _or_text(own) for key, own in node["properties"].items()}
    if "anyOf" in node:
        node["anyOf"] = list(map(_as_typed, node["anyOf"]))
    for key in ("items", "additionalProperties"):
        if isinstance(node.get(key), dict):
            node[key] = _or_text(node[key])
    if "prefixItems" in node:
        node["items"] = list(map(_or_text, node.pop("prefixItems")))
    return node


def _or_text(node: Any) -> Any:
    if node.get("type") == "string" and "enum" not in node:  # as pydantic also describes a complex number
        return {**_as_typed(node), "type": ["string", "number"]}
    typed = _as_typed(node)
    options = typed.pop("anyOf") if "anyOf" in typed else [typed]
    has_text = any(own.get("type") == "string" for own in options)
    return {key: node[key] for key in ("default", "description") if key in node} | {
        "anyOf": [*options, {"type": ["string", "number"] if has_text else "string"}]
    }


def _referred(node: Any) -> list[str]:
    if isinstance(node, dict):
        return [node["$ref"].split("/")[-1]] if "$ref" in node else _referred(list(node.values()))
    return [name for item in node for name in _referred(item)] if isinstance(node, list) else []


def _by_kind(definitions: Mapping[str, str]) -> dict[str, Any]:
    cases = [
        {
            "if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]},
            "then": {"$ref": f"#/definitions/{name}"},
        }
        for kind, name in definitions.items()
    ]
    entry = {
        "type": "object",
        "properties": {"kind": {"enum": list(definitions)}},
        "required": ["kind"],
        "allOf": cases,
    }
    return {"type": "object", "additionalProperties": entry}
