"""Print the random systems of `fields-tune` (odd ids) and `fields-report` (even ids)."""

from itertools import combinations_with_replacement, count

import numpy as np
from identifiability import MAX_RELATIVE_ERROR, worst_relative_error

from dolq_engine.bench.equations import rates
from dolq_engine.examples.solving import solve
from dolq_engine.examples.systems import System, read, state_names

IDS = range(101, 121)
POINTS = 150
SPAN = 10.0
# In natural units, every state moves by at least the first of these and stays below the second.
LEAST_SPREAD, MOST_SIZE = 0.15, 10.0
NONLINEAR_SHARE = 0.25
# Each is written in a state `x`, its unit `u` and a factor `k` near 1.
NONLINEAR = (
    lambda x, u, k: f"sin({rounded(k / u)}*{x})",
    lambda x, u, k: f"tanh({rounded(k / u)}*{x})",
    lambda x, u, k: f"exp(-{rounded(k / u)}*{x})",
    lambda x, u, k: f"{x}/({rounded(k * u)} + {x})",
    lambda x, u, k: f"{x}**2/({rounded(k * u**2)} + {x}**2)",
)


def rounded(number: float) -> float:
    return float(f"{number:.3g}")


def random_term(units: dict[str, float], rng: np.random.Generator) -> tuple[str, float]:
    """What follows a term's coefficient, and its size when each state is one unit."""
    if rng.random() < NONLINEAR_SHARE:
        state = rng.choice(list(units))
        return "*" + rng.choice(NONLINEAR)(state, units[state], rng.uniform(0.5, 2)), 1.0
    degree = rng.choice(4, p=[0.1, 0.45, 0.35, 0.1])
    products = list(combinations_with_replacement(units, degree))
    factors = products[rng.integers(len(products))]
    return "".join(f"*{name}" for name in factors), float(
        np.prod([units[name] for name in factors])
    )


def draw(number: int, size: int, rng: np.random.Generator) -> tuple[System, np.ndarray]:
    """Two or three terms a state, in units up to 1,000 times off for time and for each state."""
    units = dict(zip(state_names(size), 10 ** rng.uniform(-3, 3, size), strict=True))
    clock = 10 ** rng.uniform(-3, 3)
    equations = []
    for unit in units.values():
        terms = dict(random_term(units, rng) for _ in range(rng.integers(2, 4)))
        weights = rng.choice([-1, 1], len(terms)) * rng.uniform(0.3, 2, len(terms)) * unit / clock
        pairs = zip(weights, terms.items(), strict=True)
        equations.append(" + ".join(f"{rounded(w / scale)}{shape}" for w, (shape, scale) in pairs))
    scales = np.array(list(units.values()))
    starts = [[rounded(x) for x in rng.uniform(0.2, 2.5, size) * scales] for _ in range(2)]
    system = System(
        id=number,
        name=f"random-{number}",
        rhs=[text.replace("+ -", "- ") for text in equations],
        starts=starts,
        t_end=rounded(SPAN * clock),
        points=POINTS,
    )
    return system, scales


def escapes(system: System, scales: np.ndarray) -> bool:
    """Most draws blow up, and a few Euler steps show it far sooner than an exact solver."""
    truth, states = read(system.rhs), np.transpose(system.starts)
    for time in system.times:
        states = states + system.times[1] * rates(truth, np.vstack([[time, time], states]))
        if not np.abs(states.T / scales).max() < MOST_SIZE:
            return True
    return False


def usable(system: System, scales: np.ndarray) -> bool:
    if escapes(system, scales):
        return False
    for start in system.starts:
        path = solve(system.rhs, start, system.times) / scales
        if not (np.abs(path).max() < MOST_SIZE and path.std(axis=0).min() > LEAST_SPREAD):
            return False
    return worst_relative_error(system) < MAX_RELATIVE_ERROR


def random_system(number: int) -> System:
    """The first usable draw. Sizes come in pairs, so that both halves get the same ones."""
    size = (2, 3, 2, 3, 4)[(number - 1) // 2 % 5]
    draws = (draw(number, size, np.random.default_rng([number, attempt])) for attempt in count())
    return next(system for system, scales in draws if usable(system, scales))


if __name__ == "__main__":
    for number in IDS:
        print(random_system(number).model_dump_json(exclude_defaults=True), flush=True)
