import math
import random

import numpy as np
import pytest

from dolq_engine.errors import ParseError
from dolq_engine.model.parsing import parse_terms
from dolq_engine.model.reading import parse_equation, parse_system

VARIABLES = ("t", "x", "y")
POINT = {"t": 0.4, "x": 0.7, "y": 1.3}


def shapes(text):
    return sorted(str(term) for term in parse_terms(text, "x", VARIABLES))


def rate(text):
    point = {name: np.float64(value) for name, value in POINT.items()}
    with np.errstate(all="ignore"):
        return float(parse_system({"x": text, "y": "0"}).rates(point)[0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("np.sin(x)", ["sin(x)"]),
        ("x^2", ["x**2"]),
        ("3x²·y", ["x**2*y"]),
        ("-g*sin(y)", ["sin(y)"]),
        ("r*x*(1 - x/K)", ["x", "x**2"]),
        ("V*x/(K + x)", ["x/(_a + x)"]),
        ("x/(0.5 + x)", ["x/(_a + x)"]),
        ("A*exp(-E/(R*y))", ["exp(_a/y)"]),
        ("params[0]*x(t)", ["x"]),
        ("lambda*y", ["y"]),
        ("e^(-x)", ["exp(-x)"]),
        ("x**0.5", ["sqrt(x)"]),
        ("tanh((x - a)/b)", ["tanh(_a*(_b + x))"]),
        ("x - x", []),
    ],
)
def test_proposals_are_read_generously(text, expected):
    assert shapes(text) == expected


def test_equal_terms_have_one_id():
    spellings = ("y*x/(K + x)", "2*x*y/(x + half)", "(x/(1.5 + x))*y")
    assert len({parse_terms(text, "x", VARIABLES)[0].id for text in spellings}) == 1


def test_an_equation_keeps_its_numbers_and_names():
    named, fixed = sorted(parse_equation("-2*k*x + 0.25*y", "x", VARIABLES), key=str)
    assert (named.constants[0].name, named.constants[0].fixed) == ("k", False)
    assert parse_system({"x": "-2*k*x"}).with_values([3]).terms[0].coefficient == -6
    assert (fixed.coefficient, fixed.constants[0].fixed) == (0.25, True)


@pytest.mark.parametrize("parse", [parse_terms, parse_equation])
@pytest.mark.parametrize(
    "text",
    [
        "",
        "__import__('os').getcwd()",
        "x.__class__",
        "x.real",
        "(lambda: 1)()",
        "[x for x in y]",
        "x if y else t",
        "x := 1",
        "'x'",
        "x*True",
        "eval(x)",
        "sin",
        "sin(x, y)",
        "9**9**9",
        "x**9**9",
        "((x**24)**24)**24",
        "(999999**x)**(999999/x)",
        "exp(999999*log(999999*x))",
        "exp(tanh((sqrt(x) + y + t)**24))",
        "((((a**b)**(y**x))**t)**x)**y",
        "1/(x - x)",
        "x/(0.5 - 0.5)",
        "log(0)*x",
        "sqrt(-1)*x",
        "1e999*x",
        "\x1b[2J",
        "x\x00",
        "\ud800",
        pytest.param("(" * 1000 + "x" + ")" * 1000, id="brackets"),
        pytest.param("sin(" * 50 + "x" + ")" * 50, id="calls"),
        pytest.param("cot(" * 11 + "x" + ")" * 11, id="doubling"),
        pytest.param("-" * 3000 + "x", id="signs"),
        pytest.param("x" * 5000, id="length"),
        pytest.param("*".join(f"(x + y**{n})" for n in range(1, 9)), id="products"),
        "sin(x - y)**exp(b - y)**exp(exp(x - y)**exp(2*y + sigmoid(a/x + b)) - c**a)",
        pytest.param("*".join(f"sin(x + {n})" for n in range(200)), id="factors"),
    ],
)
def test_hostile_text_is_refused_with_a_printable_message(parse, text):
    with pytest.raises(ParseError) as error:
        parse(text, "x", VARIABLES)
    assert str(error.value).isprintable()
    assert len(str(error.value)) < 500


def test_nothing_is_run(tmp_path):
    with pytest.raises(ParseError):
        shapes(f"open({str(tmp_path / 'touched')!r}, 'w')")
    assert not list(tmp_path.iterdir())


def formula(draw, depth):
    """Random text, with its value as the math module computes it."""
    if depth == 0:
        text = draw.choice([*POINT, "2", "3", "0.25", "1.7"])
        return text, POINT[text] if text in POINT else float(text)
    (left, a), (right, b) = formula(draw, depth - 1), formula(draw, draw.randrange(depth))
    return draw.choice(
        [
            (f"({left} + {right})", a + b),
            (f"({left} - {right})", a - b),
            (f"({left} * {right})", a * b),
            (f"({left} / (2 + cos({right})))", a / (2 + math.cos(b))),
            (f"({left})**2", a**2),
            (f"sin({left})", math.sin(a)),
            (f"exp(-abs({left}))", math.exp(-abs(a))),
            (f"log(1 + ({left})**2)", math.log(1 + a**2)),
            (f"max({left}, {right})", max(a, b)),
        ]
    )


@pytest.mark.parametrize("seed", range(40))
def test_random_formulas_keep_their_value_when_read_written_and_read_again(seed):
    text, value = formula(random.Random(seed), 3)
    assert rate(text) == pytest.approx(value, abs=1e-12)
    written = parse_system({"x": text, "y": "0"}).equations()["x"]
    assert rate(written) == pytest.approx(value, abs=1e-12)


def test_random_text_is_read_or_refused():
    pieces = [*"xyab129()+-*/^,. ", "**", "0.5", "1e308", "sin(", "log(", "min(", "_", "[", "π"]
    draw, readable = random.Random(0), 0
    for _ in range(3000):
        try:
            terms = parse_terms("".join(draw.choices(pieces, k=draw.randint(1, 9))), "x", VARIABLES)
        except ParseError:
            continue
        readable += 1
        assert all(len(term.constants) == 1 + term.shape.size for term in terms)
        assert all(term.shape.variables <= {*VARIABLES} for term in terms)
    assert readable > 100
