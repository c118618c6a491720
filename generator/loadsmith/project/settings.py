"""A project folder and its settings: loadsmith.yaml and environments/<name>.yaml."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from loadsmith.bundle.environment import Environment, WrittenConnection, expand, holds_password, scheme_of
from loadsmith.catalog.shapes import Kind, read_shape
from loadsmith.catalog.yaml_tree import YamlFile
from loadsmith.errors import UsageError, suggest
from loadsmith.model.problems import InvalidProject, Problem, Trail
from loadsmith.model.schedule import check_zone
from loadsmith.project.setting_shapes import EMBEDDED_URL, AirflowSettings, EnvironmentSettings, ProjectSettings
from loadsmith.warehouses import DIALECTS

SETTINGS = "loadsmith.yaml"
ENVIRONMENTS = "environments"
STATE = ".loadsmith"
EMBEDDED_DB = EMBEDDED_URL.removeprefix("sqlite:///")


def _read(kind: type[Kind], file: YamlFile) -> Kind:
    settings, problems = read_shape(kind, file.data or {}) if file.is_readable else (None, [])
    if file.problems or problems or not settings:
        raise InvalidProject([*file.problems, *(problem.at(file.where(problem.trail)) for problem in problems)])
    return settings


def find_root(start: Path) -> Path | None:
    return next((folder for folder in (start, *start.parents) if (folder / SETTINGS).is_file()), None)


@dataclass(frozen=True)
class Project:
    root: Path
    settings: ProjectSettings
    environment_name: str
    is_scratch: bool = False

    @classmethod
    def open(cls, folder: Path | None, environment: str = "dev", *, scratch: bool = False) -> "Project":
        """With `scratch`, its metadata DB and its releases are this checkout's own, whatever the settings say."""
        root = folder.resolve() if folder else find_root(Path.cwd())
        if not root or not (root / SETTINGS).is_file():
            place = f"in {folder}" if folder else "here or in a folder above"
            raise UsageError(
                f"There is no {SETTINGS} {place}. Name a project with --project, start one with "
                "`loadsmith init DIR`, or try `loadsmith demo`."
            )
        settings = _read(ProjectSettings, YamlFile.read(root / SETTINGS, root))
        if scratch:
            private = {
                "metadata_db": f"sqlite:///{STATE}/scratch/metadata.db",
                "releases": f"{STATE}/scratch/releases.git",
            }
            settings = settings.model_copy(update=private)
        return cls(root, settings, environment, scratch)

    def in_environment(self, name: str) -> "Project":
        return replace(self, environment_name=name)

    @property
    def _environment_paths(self) -> dict[str, Path]:
        return {path.stem: path for path in sorted((self.root / ENVIRONMENTS).glob("*.y*ml"))}

    @property
    def released_to(self) -> list["Project"]:
        """The project in each environment that a release is for."""
        return [self.in_environment(name) for name in self.settings.promotion or self._environment_paths]

    @property
    def has_alerts(self) -> bool:
        """Whether any environment names Slack, as the DAG files are the same in all."""
        files = (YamlFile.read(path, self.root) for path in self._environment_paths.values())
        return any(isinstance(file.data, dict) and file.data.get("slack") for file in files)

    @property
    def zone(self) -> str:
        return check_zone(self.settings.timezone)

    @property
    def has_embedded_db(self) -> bool:
        return self.settings.metadata_db == EMBEDDED_URL or self.is_scratch

    @cached_property
    def _environment_file(self) -> YamlFile:
        files = self._environment_paths
        if self.environment_name not in files:
            mend = suggest(self.environment_name, files) if files else "Write one that names the warehouse."
            raise UsageError(f"There is no {ENVIRONMENTS}/{self.environment_name}.yaml. {mend}")
        return YamlFile.read(files[self.environment_name], self.root)

    @cached_property
    def _environment_settings(self) -> EnvironmentSettings:
        return _read(EnvironmentSettings, self._environment_file)

    @cached_property
    def environment(self) -> Environment:
        settings = self._environment_settings
        if (dialect := scheme_of(settings.warehouse)) not in DIALECTS or re.search(
            "://(/?:memory:)?$", settings.warehouse
        ):
            message = (
                "The warehouse is not a URL that Loadsmith can load. "
                "Write duckdb:///<file> or postgresql://<user>:${PASSWORD}@<host>/<database>."
            )
            raise InvalidProject([Problem(message, where=self._environment_file.where(("warehouse",)))])
        connections = {name: each.written for name, each in settings.connections.items()}
        schemas = settings.schemas.model_dump()
        slack = settings.slack.document() if settings.slack else None
        return Environment(
            self.environment_name,
            str(self.root),
            settings.warehouse,
            dialect,
            schemas,
            connections,
            slack,
            retention=settings.retention.document(),
        )

    @property
    def airflow(self) -> AirflowSettings:
        return self._environment_settings.airflow

    @property
    def dags_folder(self) -> Path:
        return self.root / expand(self.airflow.dags_folder or f"{STATE}/dags/{self.environment_name}")

    @property
    def promoted_dags(self) -> Path:
        """A link to the promoted release's files, if there is one."""
        return self.dags_folder / self.settings.name

    def exposed_passwords(self, *, is_warning: bool) -> list[Problem]:
        settings = self._environment_settings
        places: dict[Trail, WrittenConnection] = {
            ("warehouse",): settings.warehouse,
            **{("connections", name): each.written for name, each in settings.connections.items()},
        }
        exposed = {
            trail: f"The {'URL' if isinstance(place, str) else 'ODBC string'} holds a password"
            for trail, place in places.items()
            if holds_password(place)
        }
        if slack := settings.slack:
            hooks = [
                route.webhook for route in (slack, *slack.sources.values(), *slack.areas.values()) if route.webhook
            ]
            secrets = [
                slack.token,
                *(hook for hook in hooks if not re.match(r"http://(127\.0\.0\.1|localhost)[:/]", hook)),
            ]
            if any(secret and "${" not in secret for secret in secrets):
                exposed["slack",] = "Slack's token or webhook is a secret"
        mend = (
            "which must not reach the generated files. Write ${NAME} in its place, and set that environment variable."
        )
        return [
            Problem(f"{what}, {mend}", where=self._environment_file.where(trail), is_warning=is_warning)
            for trail, what in exposed.items()
        ]
