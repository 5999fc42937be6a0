"""Count the corpus of published models into the table that the prior's grammar reads.

python contrib/prior/count.py > dolq_engine/scoring/counts.json
"""

import json
import sys
import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import sympy

from dolq_engine.model.functions import symbol
from dolq_engine.model.language import parse_expression
from dolq_engine.model.parsing import parse_terms
from dolq_engine.scoring.forms import family, form, nodes

RARE = 0.05  # a form with less than this share of all shapes


def moved_states(model):
    """Each shape of a model, with the states that it moves."""
    variables, moved = ["t", *model["rates"], *model.get("inputs", ())], {}
    for state, text in model["rates"].items():
        rate = parse_expression(text, variables)
        rate = rate.replace(lambda x: x.is_Function, lambda x: _respelled(x, variables))
        for term in parse_terms(str(rate), state, variables):
            moved.setdefault(term.shape, set()).add(state)
    return moved


def _respelled(call, variables):
    """One spelling for `(x - h)/k` and `a*x + b`, and for any wave in time."""
    parts = sympy.Add.make_args(sympy.expand(call.args[0]))
    varying = [part.as_independent(*map(symbol, variables), as_Add=False)[1] for part in parts]
    if call.func in (sympy.sin, sympy.cos) and symbol("t") in varying:
        return sympy.sin(symbol("rate_") * symbol("t") + symbol("phase_"))
    if call.func in (sympy.exp, sympy.tanh) and 1 in varying:
        return call.func(sum(symbol(f"c{k}_") * x for k, x in enumerate(set(varying))))
    return call


def count(corpus):
    models = [(set(model["rates"]), moved_states(model)) for model in corpus]
    forms = [form(shape) for _, moved in models for shape in moved]
    blocks = {family(block): block for own in forms for block in own.blocks}
    factors = {family((f,)): f for block in blocks.values() for f in block}
    trees = [found for factor in factors.values() for found in nodes(factor.expression)]
    frequency, own, foreign, uses = Counter(forms), Counter(), [], []
    for states, moved in models:
        for shape, where in moved.items():
            own.update(state in where for state in states & shape.variables)
            if states - shape.variables and states & shape.variables:
                foreign.append(len(where - shape.variables))
        used = Counter(map(form, moved))
        rare = (f for f in used if frequency[f] < RARE * len(forms) and f.shapes(len(states)) > 1)
        uses += [used[f] for f in rare]
    line = np.polyfit([len(states) for states, _ in models], [len(x) for _, x in models], 1)
    degrees = [[sum(f.powers) for f in forms if bool(f.blocks) == kind] for kind in (False, True)]
    return {
        "shapes": line[::-1].round(3).tolist(),
        "special": np.bincount([len(f.blocks) for f in forms]).tolist(),
        "degrees": [np.bincount(found).tolist() for found in degrees],
        "blocks": _ranked(name for f in forms for name in f.families),
        "factors": _ranked(family((f,)) for block in blocks.values() for f in block),
        "nodes": {
            place: _ranked(kind for at, kind, _ in trees if at == place)
            for place in sorted({at for at, _, _ in trees})
        },
        "numbers": _ranked(str(node) for _, kind, node in trees if kind == "number"),
        "repeat": round(1 - len(uses) / sum(uses), 3),
        "own": round(own[True] / own[False], 3),
        "foreign": round(sum(foreign) / len(foreign), 3),
    }


def _ranked(things):
    return dict(sorted(Counter(things).items(), key=lambda pair: (-pair[1], pair[0])))


if __name__ == "__main__":
    corpus = tomllib.loads(Path(__file__).with_name("corpus.toml").read_text("utf-8"))["model"]
    json.dump(count(corpus), sys.stdout, indent=1)
    print()
