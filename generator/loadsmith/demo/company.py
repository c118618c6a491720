"""Kaamos Outdoor, a made-up wholesaler of hiking gear: what its systems hold at any moment."""

import random
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import product

from loadsmith.warehouses.dialect import Value

Row = dict[str, Value]

FEATURED_CUSTOMER = 1
_NAMES = [
    f"{first} {second}"
    for second, first in product(
        ("Outfitters", "Trail Shop", "Paddle Club", "Lodge", "Scouts", "Expeditions", "Ski School", "Camping"),
        ("Aurora", "Birch", "Cloudberry", "Driftwood", "Elk", "Fell", "Granite", "Heather", "Ice", "Juniper"),
    )
]
_CITIES = {"FI": ("Oulu", "Turku", "Tampere", "Kuopio"), "SE": ("Umeå", "Kiruna"), "NO": ("Tromsø", "Bodø")}
_CURRENCIES = {"FI": ("EUR", 1.0), "SE": ("SEK", 11.3), "NO": ("NOK", 11.7)}
_TIERS = {"bronze": Decimal("0.00"), "silver": Decimal("0.05"), "gold": Decimal("0.10")}
_GEAR = {
    "Shelter": {"Tent": 420, "Tarp": 90, "Hammock": 70},
    "Sleep": {"Sleeping bag": 260, "Mat": 110},
    "Kitchen": {"Stove": 85, "Kettle": 30, "Flask": 28},
    "Packs": {"Rucksack": 190, "Dry bag": 24},
}
_DEPOTS = ("Vantaa", "Oulu", "Luleå")
_TOPICS = ("Late delivery", "Wrong size", "Invoice", "Warranty")


@dataclass
class Company:
    """Every version of every row, with the time it was written. Each day's events follow from its number."""

    opened: datetime
    _versions: dict[str, list[tuple[datetime, object, Row]]] = field(default_factory=lambda: defaultdict(list))
    _customers: list[Row] = field(default_factory=list)
    _products: list[Row] = field(default_factory=list)
    _days: int = 0
    _last_id: int = 0

    def tables_at(self, moment: datetime) -> dict[str, list[Row]]:
        while self.opened + timedelta(days=self._days) <= moment:
            self._live(self.opened + timedelta(days=self._days), random.Random(self._days))
            self._days += 1
        tables = {}
        for table, versions in self._versions.items():
            in_order = sorted(versions, key=lambda version: version[0])
            tables[table] = list({key: row for at, key, row in in_order if at <= moment}.values())
        return tables

    def _write(self, table: str, at: datetime, key: object, row: Row) -> None:
        self._versions[table].append((at, key, dict(row)))

    def _next_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def _live(self, day: datetime, chance: random.Random) -> None:
        if not self._days:
            self._open(day, chance)
        self._keep_customers(day, chance)
        self._keep_stock(day, chance)
        for minute in sorted(chance.sample(range(7 * 60, 22 * 60), chance.randint(35, 60))):
            self._sell(day + timedelta(minutes=minute), chance)
        if day.weekday() < 5:
            self._publish_rates(day, chance)

    def _open(self, day: datetime, chance: random.Random) -> None:
        for code, discount in _TIERS.items():
            self._write("loyalty_tier", day, code, {"code": code, "discount": discount})
        for number, city in enumerate(_DEPOTS, 1):
            self._write("depot", day, number, {"id": number, "city": city})
        for number, (category, gear) in enumerate(_GEAR.items(), 1):
            self._write("category", day, number, {"id": number, "name": category})
            for (name, price), (line, factor) in product(gear.items(), (("Trail", 1), ("Summit", 2))):
                sku = f"{len(self._products) + 101:05}"
                prices = {"list_price": Decimal(price * factor), "unit_cost": price * factor * Decimal("0.55")}
                row: Row = {"sku": sku, "name": f"{line} {name}", "category_id": number, **prices}
                self._products.append(row)
                self._write("product", day, sku, row)
        for _ in range(41):
            self._add_customer(day, chance)
        self._publish_rates(day - timedelta(days=1), chance)

    def _add_customer(self, at: datetime, chance: random.Random) -> None:
        number = len(self._customers)
        country = "FI" if number == FEATURED_CUSTOMER else chance.choice(["FI", *_CITIES])
        # People type stray blanks, which the DW load trims.
        name = _NAMES[(number - 1) % len(_NAMES)] + " " * (number % 7 == 0) if number else "Test account"
        self._customers.append({"id": number, "name": name, "country": country, "tier": "bronze"})
        self._change_customer(number, at, city=chance.choice(_CITIES[country]))

    def _change_customer(self, number: int, at: datetime, **changes: Value) -> None:
        self._customers[number].update(changes, updated_at=at)
        self._write("customer", at, number, self._customers[number])

    def _keep_customers(self, day: datetime, chance: random.Random) -> None:
        self._add_customer(day + timedelta(hours=6), chance)
        noon = day + timedelta(hours=12)
        cities = _CITIES["FI"]
        change = (
            {"city": cities[self._days // 2 % len(cities)]}
            if self._days % 2
            else {"tier": [*_TIERS][self._days // 2 % 3]}
        )
        self._change_customer(FEATURED_CUSTOMER, noon, **change)
        for number in chance.sample(range(2, len(self._customers)), 3):
            self._change_customer(number, noon, tier=chance.choice([*_TIERS]))
        for _ in range(4):
            opened = day + timedelta(minutes=chance.randint(8 * 60, 17 * 60))
            closed = opened + timedelta(hours=chance.randint(2, 90))
            customer = chance.choice(self._customers[1:])["id"]
            ticket: Row = {
                "id": self._next_id(),
                "customer_id": customer,
                "topic": chance.choice(_TOPICS),
                "opened_at": opened,
            }
            self._write("ticket", opened, ticket["id"], ticket | {"closed_at": None, "updated_at": opened})
            self._write("ticket", closed, ticket["id"], ticket | {"closed_at": closed, "updated_at": closed})

    def _keep_stock(self, day: datetime, chance: random.Random) -> None:
        repriced = chance.choice(self._products)
        repriced["list_price"] = Decimal(str(repriced["list_price"])) + chance.choice((-1, 2, 5))
        self._write("product", day, repriced["sku"], repriced)
        for item, depot in product(self._products, range(1, len(_DEPOTS) + 1)):
            count: Row = {
                "sku": item["sku"],
                "depot_id": depot,
                "units": chance.randint(0, 70),
                "counted_on": day.date(),
            }
            self._write("stock", day, (item["sku"], depot), count)

    def _sell(self, at: datetime, chance: random.Random) -> None:
        customer = chance.choice(self._customers[1:])
        currency, rate = _CURRENCIES[str(customer["country"])]
        number = self._next_id()
        order: Row = {"id": number, "customer_id": customer["id"], "currency": currency, "placed_at": at}
        self._write("web_order", at, number, order | {"status": "placed", "updated_at": at})
        for item in chance.sample(self._products, chance.randint(1, 3)):
            price = round(Decimal(str(item["list_price"])) * Decimal(str(rate)), 2)
            line: Row = {"id": self._next_id(), "order_id": number, "sku": item["sku"], "unit_price": price}
            self._write("web_order_line", at, line["id"], line | {"quantity": chance.randint(1, 4)})
        later, is_cancelled = at + timedelta(hours=chance.randint(1, 20)), chance.random() < 0.05
        self._write(
            "web_order",
            later,
            number,
            order | {"status": "cancelled" if is_cancelled else "shipped", "updated_at": later},
        )
        if not is_cancelled:
            delivered = later + timedelta(hours=chance.randint(10, 60))
            parcel: Row = {"order_id": number, "depot_id": chance.randint(1, len(_DEPOTS)), "delivered_at": delivered}
            self._write("delivery", delivered, number, parcel)

    def _publish_rates(self, day: datetime, chance: random.Random) -> None:
        for currency, rate in _CURRENCIES.values():
            per_euro = Decimal(f"{rate * (1 if currency == 'EUR' else chance.uniform(0.99, 1.01)):.4f}")
            self._write("rate", day, (day, currency), {"day": day.date(), "currency": currency, "per_euro": per_euro})
