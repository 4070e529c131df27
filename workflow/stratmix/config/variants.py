"""Variants: a few keys merged over an analysis."""

from typing import Any

Raw = dict[str, Any]


def merge_settings(base: Raw, changes: Raw) -> Raw:
    """Mappings merge key by key, `None` deletes a key, and anything else replaces it."""
    merged = dict(base)
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict):
            merged[key] = merge_settings(base[key] if isinstance(base.get(key), dict) else {}, value)
        else:
            merged[key] = value
    return merged


def apply_variant(main: Raw, changes: Raw) -> Raw:
    """Return the variant as an analysis of its own. Its `notes` say where a contrast's meaning has changed."""
    if fixed := {"kind", "simulate", "variants", "planning", "calibration", "recovery"} & set(changes):
        raise ValueError(f"a variant cannot change `{min(fixed)}`. Make it an analysis of its own")
    for section in ("classes", "groups"):
        for name, value in changes[section].items() if isinstance(changes.get(section), dict) else ():
            if value is None and name not in main.get(section, {}):
                raise ValueError(f"cannot delete {section}.{name}: the analysis does not have it")
    variant = merge_settings(main, {"variants": None, "published": None, "planning": None, "notes": None} | changes)
    classes, groups = variant.get("classes", {}), variant.get("groups", {})
    if not (isinstance(classes, dict) and isinstance(groups, dict)):
        return variant
    deleted = set(main["classes"]) - set(classes)
    groups = {group: [name for name in members if name not in deleted] for group, members in groups.items()}
    variant["groups"] = {group: members for group, members in groups.items() if members}
    deleted |= set(main.get("groups", {})) - set(variant["groups"])

    notes = []
    if "contrasts" not in changes and "membership" in variant and "membership" not in main:
        variant.pop("contrasts", None)  # A regression tests the terms of its formula instead.
    elif "contrasts" not in changes:
        variant["contrasts"] = []
        for contrast in main.get("contrasts", []):
            sides = [contrast[side] for side in ("share", "minus") if side in contrast]
            name = " - ".join(sides)
            if deleted & set(sides) or len(variant["groups"].get(sides[0], [0])) == len(classes):
                notes.append(f"This model cannot test '{name}', which needs a deleted class.")
                continue
            variant["contrasts"].append(contrast)
            notes += [
                f"In this model '{side}' holds {' + '.join(groups[side])}, so '{name}' tests that."
                for side in sides
                if side in groups and groups[side] != main.get("groups", {}).get(side)
            ]
    if set(classes) != set(main["classes"]):
        notes.append("With other classes than the main model's, the contrasts have another prior too.")
    variant["notes"] = [*variant.get("notes", []), *notes]

    figures = variant["figures"] = dict(variant.get("figures", {}))
    added = [name for name in classes if name not in main["classes"]]
    for key in {"shares", "panels"} & set(figures) - set(changes.get("figures") or {}):
        kept = [name for name in figures[key] if name not in deleted]
        shown = {member for name in kept for member in groups.get(name, [name])}
        figures[key] = kept + [name for name in (classes if key == "panels" else added) if name not in shown]
    return variant
