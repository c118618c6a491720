"""Whatever is kept from the last build, and however many cores share the work, the result is a whole build's."""

import os
import random
import re
import shutil
from pathlib import Path

import pytest
from support.lab import Lab

from loadsmith import cores
from loadsmith.compile.analysis import Analysis
from loadsmith.resources import SHIPPED

# Each is tried at a random place where it fits. Many break the model, in an entity other than the edited one.
EDITS = [
    (r": integer", ": bigint"),
    (r": bigint", ": integer"),
    (r": text\n", ": text\n      added: text\n"),
    (r"      \w+: \w+\n", ""),
    (r"  - name: (dw\.\w+)\n", r"  - name: \1\n    table: moved\n"),
    (r"  - name: (dw\.\w+)\n", r"  - name: \1_new\n    renamed_from: \1\n"),
    (r"  - name: (dw\.\w+)\n", r"  - name: \1\n    subject_area: service\n"),
    (r"  - name: (dw\.\w+)\n", r"  - name: \1\n    depends_on: dw.product\n"),
    (r"(?s)  - name: [\w.]+\n(    [^\n]*\n)+", ""),
    (r"pattern: history", "pattern: merge"),
    (r"lookup\([^()]*\)", "null"),
    (r", key: \[\w+\]", ""),
    (r"connection: crm\n", "connection: crm\n    timezone: Asia/Tokyo\n"),
    (r"(?i)\bselect\b", "select distinct"),
    (r"entities:\n", "entities:\n  - {name: dw.orders_new, loads: {from: stage.crm_ticket}}\n"),
    (
        r"entities:\n",
        "jobs: [{name: j, kind: command, command: x, source: crm, writes: stage.crm_ticket}]\nentities:\n",
    ),
]


@pytest.fixture
def example(tmp_path):
    lab = Lab(tmp_path / "kept")
    for name in ("metadata", "environments"):
        shutil.copytree(SHIPPED / name, lab.root / name, dirs_exist_ok=True)
    return lab


def outcome(lab):
    report = lab.json("validate", expect=None)
    if not report["is_valid"]:
        return report, {}
    lab.cli("generate", "--out", out := lab.root / "out")
    files = (path for path in out.rglob("*.*") if path.is_file() and path.name != "settings.json")
    return report, {path.relative_to(out): path.read_bytes() for path in files}


def from_nothing(lab):
    shutil.rmtree(root := lab.root.with_name("fresh"), ignore_errors=True)
    fresh = Lab(root)
    for name in ("metadata", "environments"):
        shutil.copytree(lab.root / name, root / name, dirs_exist_ok=True)
    return outcome(fresh)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 1))))
def test_random_edits_give_what_a_build_from_nothing_gives(example, seed):
    chance, verdicts = random.Random(seed), set()
    outcome(example)
    for pattern, replacement in chance.sample(EDITS, len(EDITS)):
        texts = {path: path.read_text() for path in sorted(example.root.glob("metadata/**/*.*"))}
        if not (places := [(path, match) for path, text in texts.items() for match in re.finditer(pattern, text)]):
            continue
        path, match = chance.choice(places)
        path.write_text(match.string[: match.start()] + match.expand(replacement) + match.string[match.end() :])
        report, files = outcome(example)
        assert (report, files) == from_nothing(example), (path.name, match[0], replacement)
        verdicts.add(report["is_valid"])
        if not report["is_valid"]:
            path.write_text(texts[path])
    assert verdicts == {True, False}


def test_an_edit_compiles_only_what_it_reaches(example, monkeypatch):
    example.cli("validate")
    compiled, unit = [], Analysis.unit
    monkeypatch.setattr(Analysis, "unit", lambda self, name, *more: compiled.append(name) or unit(self, name, *more))
    example.edit("select", "select distinct", "metadata/publish/stock_cover.sql")
    assert "DISTINCT" in example.cli("sql", "publish.stock_cover")
    assert compiled == ["publish.reorder_list", "publish.stock_cover"]


def test_an_edit_in_the_metadata_db_is_compiled_too(example):
    example.cli("sql", "dw.customer")
    example.metadata_db("UPDATE load SET where_clause = 'id <> 7777' WHERE entity = 'dw.customer'")
    assert "7777" in example.cli("sql", "dw.customer")


def test_a_damaged_file_of_the_last_build_is_passed_over(example):
    before = example.cli("sql", "dw.customer")
    kept = example.root / ".loadsmith/builds/dev.bin"
    kept.write_bytes(kept.read_bytes()[:1000])
    assert example.cli("sql", "dw.customer") == before


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("mistake", ["", "entities: [{name: dw.x, loads: {sql: select nope from dw.customer}}]"])
def test_several_processes_give_what_one_gives(example, monkeypatch, mistake):
    example.write(Path("metadata/more.yaml"), mistake)
    alone = from_nothing(example)
    monkeypatch.setattr(cores, "_ITEMS_WORTH_A_PROCESS", 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(3))
    assert outcome(example) == alone
