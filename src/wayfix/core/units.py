"""Units as people spell them."""

from math import radians

GRAVITY = 9.80665
"""Standard gravity [m/s²]."""
_DEGREE = radians(1)
_SPELLINGS: dict[str, dict[str, float]] = {
    "s": {
        "s sec secs second seconds": 1,
        "ms msec millis millisecond milliseconds": 1e-3,
        "us μs usec micros microsecond microseconds": 1e-6,
        "ns nsec nanos nanosecond nanoseconds": 1e-9,
        "min minutes": 60,
        "h hours": 3600,
        "days": 86400,
    },
    "m": {"m meters metres": 1, "cm": 0.01, "mm": 1e-3, "km": 1e3, "ft feet": 0.3048},
    "m/s": {
        "m/s m/sec ms mps ms-1": 1,
        "cm/s": 0.01,
        "mm/s": 1e-3,
        "km/h kmh kph kmph": 1 / 3.6,
        "mph": 0.44704,
        "kn kt kts knots": 1852 / 3600,
    },
    "m/s2": {"m/s2 m/s/s ms2 ms-2 mps2": 1, "g": GRAVITY, "mg": GRAVITY / 1000},
    "rad": {"rad radians": 1, "deg degrees °": _DEGREE},
    "deg": {"deg degrees ° °n °e": 1, "cdeg": 0.01, "dege7": 1e-7, "rad radians": 1 / _DEGREE},
    "rad/s": {"rad/s rad/sec rads rads-1 radps 1/s": 1, "deg/s deg/sec degs dps °/s": _DEGREE},
}
UNITS = {
    unit: {name: factor for names, factor in factors.items() for name in names.split()}
    for unit, factors in _SPELLINGS.items()
}
"""For each unit that a caller may ask for, the factor from each unit that a header may state."""
