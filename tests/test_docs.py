"""The manual's stored formats, links and first example are the product's."""

import re
from pathlib import Path

from support.customers import Customers
from support.lab import d

from loadsmith.catalog.schema import MODEL_TABLES

ROOT = Path(__file__).parents[1]


def test_the_ledgers_columns_are_those_of_its_documented_format(lab):
    Customers(lab).load(d(1), [(1, "Oulu")])
    _, *sections = re.split(r"^## (\w+)$", (ROOT / "docs/ledger.md").read_text(), flags=re.MULTILINE)
    for table, text in zip(sections[::2], sections[1::2], strict=True):
        documented = {
            name for cell in re.findall(r"^\| (`.*?) \|", text, re.MULTILINE) for name in re.findall(r"\w+", cell)
        }
        assert {name for name, *_ in lab.query(f"DESCRIBE loadsmith.{table}")} == documented | {
            "project",
            "environment",
        }


def test_the_metadata_dbs_tables_are_as_documented():
    text = (ROOT / "docs/metadata-db.md").read_text()
    for name, table in MODEL_TABLES.items():
        columns = (f"**{column.name}**" if column.primary_key else column.name for column in table.columns)
        assert f"| `{name}` | {', '.join(columns)} |" in text


def test_the_readmes_model_is_valid(lab):
    [example] = re.findall(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    lab.model(example)
    assert "3 entities" in lab.cli("validate")


def test_every_link_leads_to_a_page_and_a_heading():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\(([\w./-]+\.md)(?:#([\w-]+))?\)", page.read_text()):
            headings = re.findall(r"^#+ (.*)", (page.parent / file).read_text(), re.MULTILINE)
            assert not anchor or anchor in (
                heading.lower().replace(" ", "-").replace(".", "") for heading in headings
            ), (page, file)
