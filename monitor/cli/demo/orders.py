"""Generated food-delivery orders: twelve features that four hidden causes explain."""

import msgspec
import numpy as np

from monitor.schema.features import Matrix

# Each feature's mean, its standard deviation, and how it follows basket size, distance, demand and loyalty.
_FEATURES = {
    "order_value": (32, 7, (1, 0, 0, 0.2)),
    "item_count": (6, 1.3, (1, 0, 0, 0)),
    "weight_kg": (2.4, 0.5, (1, 0, 0, -0.1)),
    "distance_km": (4.5, 1, (0, 1, 0, 0)),
    "travel_minutes": (17, 3.5, (0, 1, 0.3, 0)),
    "delivery_fee": (3.5, 0.7, (0, 1, 0.2, -0.2)),
    "open_orders": (45, 9, (0, 0, 1, 0)),
    "kitchen_minutes": (14, 3, (0.3, 0, 1, 0)),
    "busy_couriers": (28, 6, (0, 0.1, 1, 0)),
    "past_orders": (24, 5, (0, 0, 0, 1)),
    "account_months": (19, 4, (0, 0, 0, 1)),
    "tip_percent": (11, 2.2, (0.1, 0, 0, 1)),
}
NAMES = tuple(_FEATURES)
STORY = "roadworks slow the couriers, and a promotion cuts the delivery fee"
_SHIFTS = {"travel_minutes": 3.0, "delivery_fee": -2.5}


def orders(random: np.random.Generator, count: int, drifted: bool = False) -> Matrix:
    means, deviations, causes = map(np.array, zip(*_FEATURES.values(), strict=True))
    standard = random.normal(size=(count, 4)) @ causes.T + random.normal(0, 0.3, (count, len(NAMES)))
    shifts = np.array([_SHIFTS.get(name, 0) * drifted for name in NAMES])
    values: Matrix = (means + (standard + shifts) * deviations).round(2)
    return values


def messages(values: Matrix) -> list[bytes]:
    return [msgspec.json.encode(dict(zip(NAMES, row, strict=True))) for row in values.tolist()]
