"""Which files under metadata/ hold the model."""

from pathlib import Path

FOLDER = "metadata"
YAML_SUFFIXES = (".yaml", ".yml")


def model_files(root: Path, suffixes: tuple[str, ...] = (*YAML_SUFFIXES, ".sql")) -> list[Path]:
    folder = root / FOLDER
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes and not path.name.startswith(".") and path.is_file()
    )
