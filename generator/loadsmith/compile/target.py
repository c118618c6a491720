"""What a model is compiled for."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

from loadsmith.compile.templates import Templates


@dataclass(frozen=True)
class Target:
    project: str
    zone: str
    sql_dialect: str  # the one that modelers write
    warehouses: Sequence[str]
    templates: Templates


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
