"""One source table of customers, loaded into one entity by any pattern."""

from support.lab import CRM


class Customers:
    def __init__(self, lab, pattern="history", *, incremental=False, extract="", entity="", load="", more=""):
        self.lab = lab
        self._columns = "id, city, updated_at" if incremental else "id, city"
        cursor = ", incremental: {column: updated_at, key: [id]}" if incremental else ""
        lab.model(
            CRM,
            f"""
            entities:
              - name: stage.customer
                source: crm
                extract: {{table: customer{cursor}{extract and ", " + extract}}}
                columns: {{id: bigint, city: text{", updated_at: timestamptz" * incremental}}}
              - name: dw.customer
                pattern: {pattern}
                {"key: [id]" if pattern in ("history", "merge") else ""}
                columns: {{id: bigint, city: text}}
                {entity}
                loads:
                  - from: stage.customer
                    {load}
            """,
        )
        if more:
            lab.write("metadata/more.yaml", more)

    def load(self, at, rows, *selectors, expect=0):
        self.lab.source("customer", self._columns, rows)
        return self.lab.run(at, *selectors, expect=expect)

    @property
    def rows(self):
        return self.lab.rows("dw.customer", "id, city")

    @property
    def versions(self):
        rows = self.lab.query("SELECT id, city, valid_from, valid_to, is_current FROM dw.customer ORDER BY 1, 3")
        assert all(is_current == (end is None) for *_, end, is_current in rows)
        return [row[:-1] for row in rows]
