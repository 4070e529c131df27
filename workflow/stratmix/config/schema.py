"""The config's JSON Schema and its reference page. `python -m stratmix.config.schema docs` writes both."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from stratmix.config.analysis import AnalysisSpec
from stratmix.config.loader import Config

type Schema = dict[str, Any]

PAGE_HEADER = """\
# Config reference

Every key of a [config](config.md). This page is generated from the schema: do not edit it.
"""


class _EditorSchemaGenerator(GenerateJsonSchema):
    def str_schema(self, schema: Any) -> Schema:
        # stratmix reads `study: 1` as a name, but an editor's YAML parser sees a number.
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # It would only repeat the key.


def _describe_type(schema: Schema) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if options := schema.get("anyOf") or schema.get("oneOf"):
        types = [_describe_type(each) for each in options if each.get("type") not in ("null", "boolean")]
        return " or ".join(dict.fromkeys(" or ".join(types).split(" or "))) or "boolean"
    if "enum" in schema or "const" in schema:
        return " or ".join(f"`{value}`" for value in schema.get("enum") or [schema["const"]])
    if "prefixItems" in schema:
        return "[low, high]"
    if "items" in schema:
        return f"list of {_describe_type(schema['items'])}"
    if isinstance(values := schema.get("additionalProperties"), dict):
        return f"name → {_describe_type(values)}"
    if "maximum" in schema and "minimum" in schema:
        return f"{schema['minimum']} to {schema['maximum']}"
    if "minimum" in schema:
        return f"{schema['type']} ≥ {schema['minimum']}"
    return str({"object": "mapping", "string": schema.get("format", "text")}.get(schema["type"], schema["type"]))


def _format_section(title: str, schema: Schema, inherited: Schema) -> Iterator[str]:
    yield f"\n## {title}\n\n{' '.join(schema['description'].split())}\n\n| key | type | default | meaning |"
    yield "| --- | --- | --- | --- |"
    for key, entry in schema["properties"].items():
        if entry == inherited.get(key):
            continue
        default = "" if entry.get("default") in (None, "", [], {}) else f"`{json.dumps(entry['default']).strip('"')}`"
        default = "required" if key in schema.get("required", ()) else default
        yield f"| `{key}` | {_describe_type(entry)} | {default} | {' '.join(entry.get('description', '').split())} |"


def build_documents() -> dict[str, str]:
    """Return the text of each generated file in docs/, by its name."""
    editor_schema = Config.model_json_schema(schema_generator=_EditorSchemaGenerator)
    schema, common = Config.model_json_schema(), AnalysisSpec.model_json_schema()
    common["description"] = "The keys that every kind of analysis has. Each kind's section has its other keys."
    lines = [PAGE_HEADER.strip(), *_format_section("Top level", schema, {}), *_format_section("Analysis", common, {})]
    for name, section in sorted(schema["$defs"].items(), key=lambda item: not item[0].endswith("Spec")):
        lines += _format_section(name, section, common["properties"] if name.endswith("Spec") else {})
    return {
        "config.schema.json": json.dumps({"$schema": GenerateJsonSchema.schema_dialect} | editor_schema, indent=1)
        + "\n",
        "config-reference.md": "\n".join(lines) + "\n",
    }


if __name__ == "__main__":
    for file_name, text in build_documents().items():
        Path(sys.argv[1], file_name).write_text(text, "utf-8")
