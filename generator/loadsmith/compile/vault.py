"""Works out the hash keys of hubs, links and satellites."""

from collections import Counter
from dataclasses import replace

from loadsmith.compile.shapes import Hash, Shape, distinct, key_name
from loadsmith.model.definitions import Entity
from loadsmith.model.problems import Findings
from loadsmith.model.types import Column


def parents(entity: Entity) -> list[str]:
    """The entities whose keys it hashes, as they were written. Their loads need not run first."""
    if entity.pattern == "satellite":
        return [entity.parent] if entity.parent else []
    return [hub for hub, _ in entity.hub_roles] if entity.pattern == "link" else []


def inherited_hashes(entity: Entity, of_parents: list[Shape | None], findings: Findings) -> tuple[Hash, ...] | None:
    """None if a mistake, its own or a parent's, hides them."""
    found = [shape.hashes[0] for shape in of_parents if shape and shape.hashes]
    if len(found) < len(of_parents) or (entity.pattern in ("link", "satellite") and not found):
        return None
    if entity.pattern != "link":
        return tuple(found)
    hashes = tuple(_in_role(each, role) for each, (_, role) in zip(found, entity.hub_roles, strict=True))
    names = Counter(name.lower() for each in hashes for name in (each.name, *(part.name for part in each.parts)))
    if repeated := [name for name, count in names.items() if count > 1]:
        findings.error(
            f"Two of its hubs have a key named {repeated[-1]}. Give each a role, which starts the names of its keys, "
            f"as in {entity.hub_roles[0][0]} as buyer.",
            "hubs",
        )
        return None
    return hashes


def _in_role(of_hub: Hash, role: str) -> Hash:
    if not role:
        return of_hub
    parts = tuple(replace(part, name=f"{role}_{part.name}") for part in of_hub.parts)
    former = tuple((f"{role}_{old}", f"{role}_{new}") for old, new in of_hub.former_names if new != of_hub.name)
    return Hash(f"{role}_key", parts, former)


def with_hashes(shape: Shape, inherited: tuple[Hash, ...], findings: Findings) -> Shape:
    entity = shape.entity
    hashed = {part.name.lower(): part.type for each in inherited for part in each.parts}
    for column in shape.columns:
        if column.type and (wanted := hashed.get(column.name.lower())) and column.type != wanted:
            findings.error(
                f"The business key {column.name} is {wanted} in its hub. Make it so.", "columns", column.name
            )
    shape = replace(shape, hashes=inherited)
    if entity.pattern not in ("hub", "link"):
        return shape
    key = [shape.by_name[name.lower()] for name in entity.key if name.lower() in shape.by_name]
    parts = distinct(
        (*(part for each in inherited for part in each.parts), *(Column(c.name, shape.type_of(c)) for c in key))
    )
    for name in entity.columns:
        if name.lower() not in (part.name.lower() for part in parts):
            findings.error(
                f"A {entity.pattern} holds only keys, and {name} is not one. Move it to a satellite, or add it to key.",
                *("columns", name),
            )
    if not parts or not all(part.type for part in parts):
        return replace(shape, hashes=())
    former = [(each.renamed_from, name) for name, each in entity.columns.items() if each.renamed_from]
    former += [(key_name(entity.renamed_from), key_name(entity.name))] if entity.renamed_from else []
    former += (pair for each in inherited for pair in each.former_names)
    return replace(shape, hashes=(Hash(key_name(entity.name), parts, tuple(former)), *inherited))
