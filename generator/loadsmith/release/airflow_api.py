"""What a promotion asks of an environment's Airflow, through its REST API."""

import json
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from loadsmith.bundle.environment import expand
from loadsmith.errors import LoadsmithError, Unavailable
from loadsmith.model.durations import parse_duration
from loadsmith.project.setting_shapes import AirflowApi
from loadsmith.runtime.context import Observer

_REQUEST_SECONDS = 60
_POLL_SECONDS = 2
_PAGE = 100


class Airflow:
    def __init__(self, settings: AirflowApi) -> None:
        self._settings = settings
        self._url = expand(settings.url).rstrip("/")
        self._token = expand(settings.token or "")
        if not self._token:
            login = {"username": expand(settings.username or ""), "password": expand(settings.password or "")}
            if not (reply := self._request("POST", "/auth/token", login)):
                raise LoadsmithError(f"{self._url} has no /auth/token. Check airflow.api.url, or give a token.")
            self._token = reply["access_token"]

    def _request(self, method: str, path: str, body: object = None) -> Any:
        """None for what does not exist."""
        request = Request(self._url + path, None if body is None else json.dumps(body).encode(), method=method)
        request.add_header("Content-Type", "application/json")
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            with urlopen(request, timeout=_REQUEST_SECONDS) as response:
                return json.load(response)
        except HTTPError as error:
            if error.code == 404:
                return None
            mend = " Check the credentials under airflow.api." if error.code in (401, 403) else ""
            kind = Unavailable if error.code >= 500 else LoadsmithError
            raise kind(f"Airflow answered {method} {path} with {error.code} {error.reason}.{mend}") from None
        except (OSError, ValueError) as error:
            raise Unavailable(f"Airflow's API at {self._url} can't be used: {error}. Check airflow.api.url.") from None

    def _call(self, method: str, kind: str, name: str = "", body: object = None, tail: str = "") -> Any:
        return self._request(method, f"/api/v2/{kind}{name and '/' + quote(name, safe='')}{tail}", body)

    def make_pools(self, pools: Mapping[str, dict[str, Any]]) -> None:
        for name, pool in pools.items():
            if not (found := self._call("GET", "pools", name)):
                self._call("POST", "pools", body={"name": name} | pool)
            elif found["slots"] != pool["slots"]:
                self._call("PATCH", "pools", name, {"pool": name, "slots": pool["slots"]}, "?update_mask=slots")

    def unpause(self, dag_id: str) -> None:
        self._call("PATCH", "dags", dag_id, {"is_paused": False}, "?update_mask=is_paused")

    def trigger(self, dag_id: str, conf: dict[str, Any]) -> None:
        if not self._call("POST", "dags", dag_id, {"logical_date": None, "conf": conf}, "/dagRuns"):
            raise LoadsmithError(f"Airflow at {self._url} has no DAG {dag_id}. Promote a release that has it.")

    def confirm(self, dags: Mapping[str, bytes], since: datetime, observer: Observer) -> None:
        """Waits until Airflow has each DAG from exactly these bytes."""
        waiting = dict(dags)
        deadline = datetime.now(UTC) + parse_duration(self._settings.timeout)
        observer.started("Waiting for Airflow to import the DAGs")
        while True:
            waiting = {dag_id: source for dag_id, source in waiting.items() if not self._has_imported(dag_id, source)}
            if not waiting:
                return
            observer.progressed(f"{len(waiting)} to go")
            for error in self._import_errors():
                file = PurePosixPath(error["filename"])
                if file.stem in waiting and datetime.fromisoformat(error["timestamp"]) >= since:
                    raise LoadsmithError(
                        f"Airflow can't import {file.name}: {error['stack_trace'].strip().splitlines()[-1]}"
                    )
            if datetime.now(UTC) > deadline:
                raise LoadsmithError(
                    f"Airflow has not imported {', '.join(waiting)} within {self._settings.timeout}. "
                    "Check that it reads its DAGs from there, or raise airflow.api.timeout."
                )
            time.sleep(_POLL_SECONDS)

    def _has_imported(self, dag_id: str, source: bytes) -> bool:
        dag, stored = self._call("GET", "dags", dag_id), self._call("GET", "dagSources", dag_id)
        return bool(
            dag
            and stored
            and not dag["is_stale"]
            and not dag["has_import_errors"]
            and stored["content"] == source.decode()
        )

    def _import_errors(self) -> list[dict[str, str]]:
        errors: list[dict[str, str]] = []
        while page := self._call("GET", "importErrors", tail=f"?limit={_PAGE}&offset={len(errors)}")["import_errors"]:
            errors += page
        return errors
