"""libSBML's trees as text in the model language, which the allow-list parser then reads."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from dolq_engine.errors import InputError, ParseError
from dolq_engine.model.functions import TIME
from dolq_engine.model.language import MAX_LENGTH

try:
    import libsbml as libsbml
except ImportError:
    raise InputError('SBML needs libSBML. Install it: pip install "dolq-engine[sbml]"') from None

# Functions that call functions can multiply a formula without end, or call themselves.
MOST_NODES, DEEPEST = 20_000, 100

_SAME = ("abs", "cos", "cosh", "cot", "exp", "sin", "sinh", "tan", "tanh", "arctan")
_TEMPLATES = {
    **{(f"FUNCTION_{name.upper()}", 1): name + "({0})" for name in _SAME},
    ("FUNCTION_LN", 1): "log({0})",
    ("FUNCTION_LOG", 2): "log({1})/log({0})",
    ("FUNCTION_ROOT", 2): "{1}^(1/{0})",
    ("FUNCTION_POWER", 2): "{0}^{1}",
    ("POWER", 2): "{0}^{1}",
    ("DIVIDE", 2): "{0}/{1}",
    ("MINUS", 1): "-{0}",
    ("MINUS", 2): "{0} - {1}",
    ("FUNCTION_MIN", 2): "min({0}, {1})",
    ("FUNCTION_MAX", 2): "max({0}, {1})",
    ("LOGICAL_NOT", 1): "1 - {0}",
    ("NAME_TIME", 0): TIME,
    ("NAME_AVOGADRO", 0): "6.02214179e23",
    ("CONSTANT_PI", 0): "pi",
    ("CONSTANT_E", 0): repr(math.e),
    ("CONSTANT_TRUE", 0): "1",
    ("CONSTANT_FALSE", 0): "0",
}
_WRITTEN = {(getattr(libsbml, f"AST_{kind}"), n): text for (kind, n), text in _TEMPLATES.items()}
# A truth is 1 or 0, so conditions are arithmetic too, and exact where their two sides are equal.
_RELATIONS = {
    libsbml.AST_RELATIONAL_GT: "max(sign({0} - {1}), 0)",
    libsbml.AST_RELATIONAL_LT: "max(sign({1} - {0}), 0)",
    libsbml.AST_RELATIONAL_GEQ: "min(sign({0} - {1}) + 1, 1)",
    libsbml.AST_RELATIONAL_LEQ: "min(sign({1} - {0}) + 1, 1)",
    libsbml.AST_RELATIONAL_EQ: "1 - abs(sign({0} - {1}))",
    libsbml.AST_RELATIONAL_NEQ: "abs(sign({0} - {1}))",
}


def number(value: float) -> str:
    if not math.isfinite(value):
        raise ParseError(f"the number {value} is not finite")
    return str(int(value)) if value == int(value) and abs(value) < 1e6 else repr(float(value))


def enclosed(text: str) -> str:
    """`text` as one operand."""
    return text if text.replace(".", "").replace("_", "").isalnum() else f"({text})"


def product(texts: list[str]) -> str:
    rest = [text for text in texts if text != "1"]
    return rest[0] if len(rest) == 1 else "*".join(map(enclosed, rest)) or "1"


def factors(tree: Any) -> list[Any]:
    if tree.getType() != libsbml.AST_TIMES:
        return [tree]
    return [factor for child in _children(tree) for factor in factors(child)]


def _children(tree: Any) -> list[Any]:
    return [tree.getChild(k) for k in range(tree.getNumChildren())]


class Translator:
    """`names` gives the text for each identifier, and `functions` the model's own functions."""

    def __init__(self, names: Mapping[str, str], functions: Mapping[str, Any]) -> None:
        self._names, self._functions, self._nodes = names, functions, 0

    def text(self, tree: Any) -> str:
        """Raises `ParseError`, with the clause that says what cannot be written."""
        if tree is None:
            raise ParseError("it has no formula")
        return self._write(tree, self._names, 0)

    def _write(self, tree: Any, names: Mapping[str, str], depth: int) -> str:
        self._nodes += 1
        if self._nodes > MOST_NODES or depth > DEEPEST:
            raise ParseError("its formula is too large")
        kind = tree.getType()
        if tree.isNumber():
            return number(tree.getValue())
        if kind == libsbml.AST_NAME:
            if tree.getName() not in names:
                raise ParseError(f"it uses {tree.getName()}, which the model does not define")
            return names[tree.getName()]
        parts = factors(tree) if kind == libsbml.AST_TIMES else _children(tree)
        texts = [self._write(part, names, depth + 1) for part in parts]
        if sum(map(len, texts)) > MAX_LENGTH:
            raise ParseError("its formula is too large")
        if kind == libsbml.AST_FUNCTION and tree.getName() in self._functions:
            called = self._functions[tree.getName()]
            taken = [called.getArgument(k).getName() for k in range(called.getNumArguments())]
            if len(taken) != len(texts) or called.getBody() is None:
                raise ParseError(f"its call of {tree.getName()} does not match that function")
            return self._write(called.getBody(), dict(zip(taken, texts, strict=True)), depth + 1)
        if (text := _applied(kind, texts)) is None:
            raise ParseError(f"it uses {libsbml.formulaToL3String(tree):.80}")
        return text


def _applied(kind: int, texts: list[str]) -> str | None:
    operands = [enclosed(text) for text in texts]
    if template := _WRITTEN.get((kind, len(texts))):
        return template.format(*(texts if template[0].isalpha() else operands))
    if kind in _RELATIONS and len(texts) > 1:
        return product([_RELATIONS[kind].format(*pair) for pair in pairwise(operands)])
    match kind:
        case libsbml.AST_PLUS:
            return " + ".join(texts) or "0"
        case libsbml.AST_TIMES | libsbml.AST_LOGICAL_AND:
            return product(texts)
        case libsbml.AST_LOGICAL_OR:
            return f"min({' + '.join(texts) or 0}, 1)"
        case libsbml.AST_FUNCTION_PIECEWISE:
            summands, unmet = [], list[str]()
            for value, condition in zip(texts[::2], [*texts[1::2], "1"], strict=False):
                summands += [product([*unmet, condition, value])] * (value != "0")
                unmet.append(f"1 - {enclosed(condition)}")
            return " + ".join(summands) or "0"
    return None
