"""The term language: an allow-list over Python's syntax tree, read into SymPy and never run."""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Collection

import sympy
from sympy.core.function import AppliedUndef

from dolq_engine.errors import ParseError
from dolq_engine.model.functions import FUNCTIONS, apply, numeric, symbol

# Far above any real equation, and low enough that hostile text is refused at once.
MAX_LENGTH = 4000
MAX_DEPTH = 12
MAX_EXPONENT = 24
MAX_WHOLE_NUMBER = 10**6
MAX_TOWER = 3  # variable powers inside one power
MAX_TERMS = 64
MAX_PARTS = 150  # names, numbers and operations in one term
# To learn whether sinh, cosh or tanh is real, SymPy multiplies out an argument that may not be.
MAX_DOUBTFUL_PARTS = 24

_MODULES = {"np", "numpy", "math", "sp", "sympy"}
_SPELLINGS = str.maketrans(
    {"^": "**", "·": "*", "×": "*", "−": "-", "²": "**2", "³": "**3", "π": "pi", "\n": " "}
)
_IMPLIED_PRODUCT = re.compile(r"(?<![\w.])(\d+\.?\d*)(?![eE][-+]?\d) *(?=[^\W\d_]|\()")
_CHAINED: dict[type[ast.operator], Callable[..., sympy.Expr]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def parse_expression(
    text: str,
    variables: Collection[str],
    decimals: dict[str, float] | None = None,
    delays: bool = False,
) -> sympy.Expr:
    """Read a formula. Names that are not `variables` become symbols too: they are constants.

    With `decimals`, each decimal number is stored there and a symbol takes its place, which keeps
    SymPy from rounding it or moving it out of a function. With `delays`, a variable may be taken at
    another time, as in `u(t - 3)`, which is an undefined function to SymPy.
    """
    try:
        if len(text) > MAX_LENGTH:
            raise ParseError(f"it is longer than {MAX_LENGTH} characters")
        source = _IMPLIED_PRODUCT.sub(r"\1*", text.translate(_SPELLINGS).strip())
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(re.sub(r"\blambda\b", "lambda_", source), mode="eval")
        expression = _read(tree.body, variables, decimals, 0)
        if not delays and expression.has(AppliedUndef):
            raise ParseError("a variable can be delayed only in a whole model")
        numeric(undelayed(expression))
    except ParseError as error:
        raise ParseError(f"Cannot read {text[:80]!r}: {error}.") from None
    except SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError:
        raise ParseError(f"Cannot read {text[:80]!r}: it is not a formula.") from None
    return expression


def undelayed(expression: sympy.Expr) -> sympy.Expr:
    """`expression` with each delayed variable at its present value."""
    return expression.xreplace({c: symbol(c.name) for c in expression.atoms(AppliedUndef)})


def _read(
    node: ast.expr, variables: Collection[str], decimals: dict[str, float] | None, depth: int
) -> sympy.Expr:
    if depth > MAX_DEPTH:
        raise ParseError("it is nested too deeply")

    def inside(child: ast.expr) -> sympy.Expr:
        return _read(child, variables, decimals, depth + 1)

    match node:
        case ast.Constant(value=int(whole)) if not isinstance(whole, bool):
            result = sympy.Integer(whole)
        case ast.Constant(value=1.0) if not isinstance(node.value, bool):
            result = sympy.S.One
        case ast.Constant(value=float(number)) if decimals is not None and math.isfinite(number):
            result = symbol(f"__decimal{len(decimals)}")
            decimals[result.name] = number
        case ast.Constant(value=float(number)):
            result = sympy.Float(number)
        case ast.Name(id=name) if name in variables:
            result = symbol(name)
        case ast.Name(id="pi") | ast.Attribute(value=ast.Name(id="np" | "math"), attr="pi"):
            result = sympy.Float(math.pi)
        case ast.Name(id=name) if "__" not in name and name not in FUNCTIONS:
            result = symbol(name)
        case ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=int(index))) if (
            "__" not in name
        ):
            result = symbol(f"{name}{index}")
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            result = -inside(operand) if isinstance(sign, ast.USub) else inside(operand)
        case ast.BinOp(op=ast.Pow(), left=ast.Name(id="e"), right=right) if "e" not in variables:
            result = sympy.exp(inside(right))
        case ast.BinOp(op=ast.Pow(), left=left, right=ast.Constant(value=float(exponent))) if (
            2 * exponent
        ).is_integer():
            result = _power(inside(left), sympy.Rational(int(2 * exponent), 2))
        case ast.BinOp(op=ast.Pow(), left=left, right=right):
            result = _power(inside(left), inside(right))
        case ast.BinOp(op=op, left=left, right=right) if type(op) in _CHAINED:
            # A long sum leans left in the tree without being nested.
            result = _CHAINED[type(op)](_read(left, variables, decimals, depth), inside(right))
        case ast.Call(func=function, args=arguments, keywords=[]):
            result = _call(_function_name(function), [inside(a) for a in arguments], variables)
        case _:
            raise ParseError("only numbers, names, + - * / ** and known functions are allowed")
    return bounded(result)


def _function_name(node: ast.expr) -> str:
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=ast.Name(id=module), attr=name) if module in _MODULES:
            return name
    raise ParseError("only known functions can be called")


def _call(name: str, arguments: list[sympy.Expr], variables: Collection[str]) -> sympy.Expr:
    if name in variables and arguments == [symbol("t")]:
        return symbol(name)
    if name in variables and len(arguments) == 1 and not arguments[0].has(AppliedUndef):
        numeric(arguments[0])
        return sympy.Function(name, real=True)(*arguments)
    if name in ("pow", "power") and len(arguments) == 2:
        return _power(*arguments)
    function = FUNCTIONS.get(name.lower())
    if function is None:
        raise ParseError(f"{name[:30]!r} is not one of the functions {', '.join(FUNCTIONS)}")
    if len(arguments) != (2 if function in (sympy.Min, sympy.Max) else 1):
        raise ParseError(f"{name} has the wrong number of arguments")
    if all(argument.is_number for argument in arguments):
        return function(*map(sympy.Float, arguments))
    if name.lower() in ("exp", "sigmoid") and arguments[0].has(sympy.log):  # a power in disguise
        return function(_inexact(arguments[0], MAX_EXPONENT))
    if function in (sympy.sinh, sympy.cosh, sympy.tanh) and not arguments[0].is_real:
        degrees = [abs(p.exp) for p in arguments[0].atoms(sympy.Pow) if p.exp.is_Integer]
        if size(arguments[0]) + math.prod(degrees) > MAX_DOUBTFUL_PARTS:
            raise ParseError(f"the argument of {name} is too involved")
    return apply(function, *arguments)


def _power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    if base.is_number and exponent.is_number:
        return sympy.Float(math.pow(base, exponent))
    if exponent.is_number and abs(exponent) > MAX_EXPONENT:
        raise ParseError(f"an exponent is above {MAX_EXPONENT}")
    kinds = (sympy.Pow,) if exponent.is_number else (sympy.Pow, sympy.exp)
    if sum(not p.exp.is_number for p in sympy.Tuple(base, exponent).atoms(*kinds)) > MAX_TOWER:
        raise ParseError("it has too many powers within powers")
    if not exponent.is_number:  # its variables may cancel, and leave an enormous whole power
        return _inexact(base, MAX_EXPONENT) ** _inexact(exponent, MAX_EXPONENT)
    return base**exponent


def bounded(expression: sympy.Expr) -> sympy.Expr:
    """Keep numbers to machine size and terms to human size, so that no later step is slow."""
    if expression.is_Add and len(expression.args) > MAX_TERMS:
        raise ParseError(f"it has over {MAX_TERMS} terms")
    if not expression.is_Add and size(expression) > MAX_PARTS:
        raise ParseError("a term is too long")
    exponents = [power.exp for power in expression.atoms(sympy.Pow)]
    if any(e.is_Number and abs(e) > MAX_EXPONENT for e in exponents):
        raise ParseError(f"an exponent is above {MAX_EXPONENT}")
    numbers = expression.atoms(sympy.Number)
    if expression.has(sympy.zoo, sympy.I) or not all(map(math.isfinite, numbers)):
        raise ParseError("it holds a number that is infinite or not real")
    tamed = {e: _inexact(e, MAX_EXPONENT) for e in exponents if not e.is_number}
    return _inexact(expression.xreplace(tamed), MAX_WHOLE_NUMBER)


def _inexact(expression: sympy.Expr, limit: int) -> sympy.Expr:
    """`expression` with floats for its whole numbers and fractions whose digits exceed `limit`."""
    large = [n for n in expression.atoms(sympy.Rational) if max(abs(n.p), n.q) > limit]
    return expression.xreplace({n: sympy.Float(n) for n in large})


def size(expression: sympy.Expr) -> int:
    """How many names, numbers and operations it has."""
    return 1 + sum(map(size, expression.args))
