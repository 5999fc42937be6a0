"""A diagram of a model's processes: what each uses, what it makes, and what else sets its pace."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from scipy.optimize import minimize
from scipy.sparse.csgraph import shortest_path

from dolq_engine.arrays import Array
from dolq_engine.llm.text import plain
from dolq_engine.model.model import Model
from dolq_engine.report.figures import COLOURS, INK, SOFT, inline

# Beyond this many states and processes, a diagram says less than the list.
MOST_NODES = 30
LONGEST_NAME = 16
# In points: the length of an arrow, across and up, and the room around the outermost nodes.
STEP, MARGIN = (105, 62), (62, 22)
LAYOUTS = 4
PHONE_WIDTH, UPRIGHT_STEP = 450, (70, -62)


@dataclass(frozen=True)
class Link:
    source: int
    target: int
    kind: Literal["flow", "influence"]


@dataclass(frozen=True)
class Network:
    """The nodes are the `states` and inputs, then the `processes` under their rate constants."""

    states: tuple[str, ...]
    measured: frozenset[str]
    processes: tuple[str, ...]
    links: tuple[Link, ...]

    @staticmethod
    def of(model: Model, measured: frozenset[str]) -> Network | None:
        """None unless the model is written as processes, of which one links two states."""
        sources = {delay.name: delay.source for delay in model.delays}
        laws = [{sources.get(x, x) for x in p.law.shape.variables} - {"t"} for p in model.processes]
        states = tuple(dict.fromkeys([*model.states, *sorted(set().union(*laws))]))
        linked = any(p.reaction and len(p.states) > 1 for p in model.processes)
        if not linked or len(states) + len(laws) > MOST_NODES:
            return None
        links = []
        for node, (process, law) in enumerate(zip(model.processes, laws, strict=True), len(states)):
            used = set()
            for change in process.changes:
                state = states.index(change.state)
                source, target = (node, state) if change.factor > 0 else (state, node)
                links.append(Link(source, target, "flow"))
                used |= {change.state} if change.factor < 0 else set()
            links += [Link(states.index(x), node, "influence") for x in sorted(law - used)]
        names = tuple(p.coefficient * (p.coefficient[:2] != "__") for p in model.processes)
        return Network(states, measured, names, tuple(dict.fromkeys(links)))

    @property
    def is_wide(self) -> bool:
        """Whether a phone would shrink its letters too far, unless it stands upright."""
        across, up = np.ptp(self._layout, axis=0)
        return bool(across * STEP[0] + 2 * MARGIN[0] > PHONE_WIDTH and across > up)

    @property
    def has_influences(self) -> bool:
        return any(link.kind == "influence" for link in self.links)

    def svg(self, upright: bool = False) -> Markup:
        places = self._layout[:, ::-1] * UPRIGHT_STEP if upright else self._layout * STEP
        places += MARGIN - places.min(axis=0)
        width, height = np.ceil(places.max(axis=0) + MARGIN).astype(int).tolist()

        def draw(axes: Axes) -> None:
            axes.set(xlim=(0, width), ylim=(0, height))
            axes.set_axis_off()
            self._draw(axes, places)

        return inline(draw, "The network of processes", (width, height), (0, 0, 0, 0))

    def _draw(self, axes: Axes, places: Array) -> None:
        outlines = []
        for node, name in enumerate((*self.states, *self.processes)):
            box = {"boxstyle": "square,pad=0.25", "facecolor": "white", "edgecolor": SOFT}
            if is_state := node < len(self.states):
                fill = "#dcecf6" if name in self.measured else "white"
                box = {"boxstyle": "round,pad=0.5", "facecolor": fill, "edgecolor": COLOURS[0]}
            x, y = places[node]
            text = axes.text(x, y, plain(name, LONGEST_NAME) or "·", bbox=box)
            text.set(ha="center", va="center", size=13 if is_state else 10, parse_math=False)
            outlines.append(text)
        ends = {(link.source, link.target) for link in self.links}
        for link in self.links:
            flow, both_ways = link.kind == "flow", (link.target, link.source) in ends
            arrow = FancyArrowPatch(
                places[link.source],
                places[link.target],
                patchA=outlines[link.source].get_bbox_patch(),
                patchB=outlines[link.target].get_bbox_patch(),
                arrowstyle="-|>" if flow else "-",
                connectionstyle=f"arc3,rad={0.25 * both_ways}",
                linestyle="-" if flow else (0, (3, 2)),
                color=INK if flow else SOFT,
                mutation_scale=12,
                zorder=4,  # after the boxes, which find their places as they are drawn
            )
            axes.add_patch(arrow)

    @cached_property
    def _layout(self) -> Array:
        """Kamada and Kawai's: distances as near as can be to the number of links between nodes."""
        count = len(self.states) + len(self.processes)
        graph = np.zeros((count, count))
        for link in self.links:
            graph[link.source, link.target] = 1
        steps = shortest_path(graph, directed=False)
        steps = np.minimum(steps, steps[np.isfinite(steps)].max() + 1) + np.eye(count)

        def stress(flat: Array) -> tuple[float, Array]:
            gaps = flat.reshape(-1, 1, 2) - flat.reshape(1, -1, 2)
            lengths = np.linalg.norm(gaps, axis=2) + np.eye(count)
            strain = lengths / steps - 1
            pulls = 4 * (strain / steps / lengths)[..., None] * gaps
            return float(np.sum(strain**2)), pulls.sum(axis=1).ravel()

        starts = np.random.default_rng(0).normal(size=(LAYOUTS, 2 * count))
        fits = (minimize(stress, start, jac=True, method="L-BFGS-B") for start in starts)
        places = min(fits, key=lambda fit: fit.fun).x.reshape(-1, 2)
        places = places - places.mean(axis=0)
        places = places @ np.linalg.svd(places)[2].T  # the long way across
        return np.asarray(places * (1 if places[0, 0] < 0 else -1))
