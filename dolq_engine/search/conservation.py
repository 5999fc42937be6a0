"""Conserved sums, built into a model: whatever leaves one state enters another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dolq_engine.model.model import Model
from dolq_engine.model.parts import GIVEN, Change, Process


def conserve(
    model: Model, sums: Sequence[Mapping[str, float]], open_states: Sequence[str]
) -> Model:
    """In each sum, the processes of each shape all drain into one state, or draw on it."""
    processes = list(model.processes)
    for weights in sums:
        for shape in dict.fromkeys(process.law.shape for process in processes):
            flows = [p for p in processes if p.law.shape == shape and weights.keys() & p.states]
            chosen = [
                p for p in flows if p.origin != GIVEN and len(p.states) == 1 and len(flows) > 1
            ]
            used = {state for process in flows for state in process.states}
            spare = [state for state in open_states if state in weights and state not in used]
            if chosen or spare:
                sink = chosen[-1].states[0] if chosen else spare[-1]
                rest = [p for p in flows if not chosen or p is not chosen[-1]]
                processes = [p for p in processes if not any(p is flow for flow in flows)]
                processes += _balanced(rest, sink, weights, model)
    return model.with_processes(processes)


def _balanced(
    flows: list[Process], sink: str, weights: Mapping[str, float], model: Model
) -> list[Process]:
    """The flows with the changes of `sink` that they lack. Those with one rate count as one."""
    gaps: dict[object, float] = {}
    for flow in flows:
        net = sum(weights.get(x, 0) * amount for x, amount in flow.yields(model.named).items())
        gaps[flow.coefficient, flow.law] = gaps.get((flow.coefficient, flow.law), 0) + net
    balanced = []
    for flow in flows:
        gap = gaps.pop((flow.coefficient, flow.law), 0)
        change = Change(sink, -gap / weights[sink])
        if gap and flow.origin == GIVEN:
            balanced += [flow, replace(flow, changes=(change,), origin="")]
        else:
            balanced.append(
                replace(flow, changes=(*flow.changes, change), reaction=True) if gap else flow
            )
    return balanced
