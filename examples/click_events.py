"""Makes up clicks for as long as it runs, by people whose tastes drift.

python examples/click_events.py events
python examples/click_events.py clicks --kafka localhost:9092
"""

import argparse
import itertools
import json
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

COLUMNS = ["user", "item", "city", "click"]
USERS, ITEMS, CITIES, RANK = 300, 100, 10, 3


class Shoppers:
    """What each item is like, and how well it is liked, wanders off in about `memory` periods."""

    def __init__(self, memory: float = 100) -> None:
        self._random = random = np.random.default_rng(0)
        self._kept = np.exp(-1 / memory)
        self._users, self._cities = random.normal(size=(USERS, RANK)), random.normal(size=CITIES)
        self._items = random.normal(size=(ITEMS, RANK + 1))

    def next_period(self, rows: int) -> NDArray[np.int64]:
        random = self._random
        change = np.sqrt(1 - self._kept**2) * random.normal(size=self._items.shape)
        self._items = self._kept * self._items + change
        user, item, city = (random.integers(n, size=rows) for n in (USERS, ITEMS, CITIES))
        match = (self._users[user] * self._items[item, :RANK]).sum(1)
        click = (
            match + self._items[item, RANK] + self._cities[city] + random.logistic(size=rows) > 0
        )
        return np.stack([user, item, city, click], 1)


def write_file(path: Path, clicks: NDArray[np.int64]) -> None:
    np.savetxt(path, clicks, "%d", ",", header=",".join(COLUMNS), comments="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("where", help="a directory, or with --kafka a topic")
    parser.add_argument("--kafka", metavar="HOST:PORT")
    parser.add_argument("--rate", type=int, default=5000, help="clicks a second")
    options = parser.parse_args()
    if options.kafka:
        import confluent_kafka

        producer = confluent_kafka.Producer({"bootstrap.servers": options.kafka})
    else:
        Path(options.where).mkdir(exist_ok=True)
    for clicks in map(Shoppers().next_period, itertools.repeat(options.rate)):
        if options.kafka:
            for click in clicks.tolist():
                producer.produce(options.where, json.dumps(dict(zip(COLUMNS, click, strict=True))))
            producer.flush()
        else:
            write_file(Path(options.where, f"{time.time_ns()}.csv"), clicks)
        time.sleep(1)


if __name__ == "__main__":
    main()
