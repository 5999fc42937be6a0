import html
from xml.etree import ElementTree

import numpy as np
import pytest
import sympy

from dolq_engine.data.dataset import Dataset, Experiment, Variable
from dolq_engine.model.reading import parse_system
from dolq_engine.report.formulas import Formula, in_full
from dolq_engine.report.notation import Notation
from dolq_engine.report.numerals import goodness, interval, numeral
from dolq_engine.report.statements import Statements
from dolq_engine.report.styles import LATEX, MATHML, TEXT

YEARS = np.linspace(1900, 1920, 50)
STATES = np.column_stack([2 + np.sin(YEARS), 2 + np.cos(YEARS)])
DATA = Dataset(
    Variable("t"),
    (Variable("x"), Variable("theta")),
    (),
    (Experiment("", YEARS, STATES, np.empty((50, 0))),),
)


def written(rate, style=TEXT):
    [line] = Notation(DATA).lines({"x": rate}, style)
    return line


def evaluated(rate):
    return parse_system({"x": rate, "theta": "0"}).rates(DATA.columns())[0]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1900.0, "1900"),
        (123456.7, "123457"),
        (0.19999999, "0.2"),
        (9.99996, "10"),
        (-0.00012345678, "-0.0001235"),
        (2.5e-7, "2.5e-7"),
        (6.02214e23, "6.022e23"),
        (-0.0, "0"),
    ],
)
def test_numerals(value, text):
    assert numeral(value) == text


def test_the_ends_of_a_narrow_interval_differ():
    assert interval(0.999987, 1.000021) == "0.999987 to 1.00002"
    assert interval(-0.2 - 3e-9, -0.2 + 3e-9) == "±3e-9"


def test_only_a_perfect_fit_reads_as_one():
    assert [goodness(r2) for r2 in (1.0, 0.999999, 0.57, None)] == [
        "1.0000",
        "0.9999",
        "0.5700",
        "n/a",
    ]


@pytest.mark.parametrize(
    ("rate", "text"),
    [
        ("-0.999999*sin(theta) - 0.2000001*x**2", "-0.2*x^2 - sin(theta)"),
        ("0.1*x**3 + 1.5*x*theta - 2.5*x + 4.25", "4.25 - 2.5*x + 1.5*theta*x + 0.1*x^3"),
        ("2.5*x/(0.3 + x)", "2.5*x/(0.3 + x)"),
        ("1.00001/(x*theta**2)", "1/(theta^2*x)"),
        ("0.3*sin(0.5123456*(t - 1900.123456))", "0.3*sin(0.5123*(t - 1900.12))"),
        ("1234.56789 - 0.6461234*t", "1234.57 - 0.64612*t"),
        ("-1.00001*(x - theta)", "-(x - theta)"),
        ("exp(x - 1.00001*(t - 1900.0))", "exp(x - t + 1900)"),
        ("2.5*x**1.5/theta**1.00001", "2.5*x^1.5/theta"),
        ("0", "0"),
    ],
)
def test_text(rate, text):
    assert written(rate) == f"x' = {text}"


def test_latex():
    line = written("2.5e-7*theta**2/(0.3 + x) - sqrt(x)", LATEX)
    assert line == r"x' &= -\sqrt{x} + \frac{2.5 \times 10^{-7} \, \theta^{2}}{0.3 + x}"


def test_mathml():
    assert "<mfrac><mi>θ</mi><mi>x</mi></mfrac>" in html.unescape(written("theta/x", MATHML))


def test_a_name_stays_text():
    assert "<b>" not in MATHML.product([MATHML.name("<b>", 0), MATHML.name("x", 0)])


def test_a_dot_sets_apart_what_would_run_together():
    statements = Statements(frozenset({"x", "parent"}), {})
    assert statements.formula("k*parent", LATEX) == r"k \cdot \mathrm{parent}"
    assert statements.formula("0.25*0.5*x", LATEX) == r"0.25 \cdot 0.5 \, x"
    assert html.unescape(statements.formula("0.25*0.5*x", MATHML)).count("·") == 1
    assert html.unescape(statements.formula("2*3^x", MATHML)).count("·") == 1


def test_second_order_is_one_equation(pendulum):
    assert pendulum.notation.lines(pendulum.answer.equations) == ["x'' = -0.1*x' - 9.81*sin(x)"]


def test_a_rival_shows_only_the_equations_with_other_terms(make_result):
    result = make_result({"x": "-0.5*x", "y": "0.5*x"}, [[1, 0]], range(5))
    assert result.notation.changes({"x": "-0.51*x", "y": "0.4*x**0.7"}) == ["y' = 0.4*x^0.7"]
    [line] = result.notation.changes({"x": "-0.4*x + 0.2*y", "y": "0.5*x"}, MATHML)
    assert line.count('class="marked"') == 1
    assert 'class="marked"><mrow><mn>0.2' in line


def random_formula(rng, depth):
    if depth == 0:
        return rng.choice(["x", "theta", "2", "3", repr(rng.uniform(0.1, 3)), "(t - 1910.123456)"])
    forms = "({}) + ({})|({}) - ({})|({})*({})|({})/(2 + ({})**2)|-({})|sin({})|atan({})|({})**2"
    forms += "|abs({})**1.7|sqrt(abs({}))|x**(-tanh({}))|({})/3|max({}, {})|(x**0.7)**cos({})"
    return rng.choice(forms.split("|")).format(*(random_formula(rng, depth - 1) for _ in "ab"))


@pytest.mark.parametrize("seed", range(40))
def test_what_is_written_reads_back_as_the_same_rate(seed):
    rate = random_formula(np.random.default_rng(seed), 3)
    exact = evaluated(rate)
    size = np.abs(exact).mean() + 1e-12
    full = in_full(Formula.read(rate, frozenset(DATA.variables)), TEXT)
    assert evaluated(full) == pytest.approx(exact, abs=1e-9 * size)
    assert np.abs(evaluated(written(rate).removeprefix("x' = ")) - exact).mean() < 0.01 * size


def as_seen(element):
    """The formula that a reader of this MathML sees."""
    parts = [as_seen(child) for child in element]
    forms = {"mfrac": "(({})/({}))", "msup": "{}**({})", "msqrt": "sqrt({})", "mspace": "*"}
    if element.tag in forms:
        return forms[element.tag].format(*parts)
    if len(parts) == 3 and parts[0] == parts[2] == "|":
        return f"abs({parts[1]})"
    return "".join(parts) or (element.text or "").replace("θ", "theta")


@pytest.mark.parametrize("seed", range(40))
def test_mathml_shows_the_same_rate(seed):
    rate = random_formula(np.random.default_rng(seed), 3)
    page = in_full(Formula.read(rate, frozenset(DATA.variables)), MATHML)
    seen = as_seen(ElementTree.fromstring(page)).replace(")(", ")*(")
    assert evaluated(seen) == pytest.approx(evaluated(rate), abs=1e-9)


def test_a_time_origin_in_an_exponential_does_not_overflow_in_sympy(make_result):
    result = make_result({"x": "0.3*exp(-0.5*(t - 1900.5))"}, [[0]], YEARS)
    assert all(abs(number) < 1e4 for number in result.equations["x"].atoms(sympy.Float))
    assert float(result.equations["x"].subs({"t": 1902.5})) == pytest.approx(0.3 / np.e)


def test_a_delay_is_written_as_a_call():
    assert written("-0.5*theta(t - 28.61234)") == "x' = -0.5*theta(t - 28.61)"
    assert written("theta(t - 2.5)", LATEX) == r"x' &= \theta\left(t - 2.5\right)"


@pytest.mark.parametrize(
    ("statement", "latex"),
    [
        ("x + y -> 2 y; x*y*beta", r"x + y &\to 2 \, y \quad \text{at the rate } \beta \, x \, y"),
        ("-> f x; k", r"\emptyset &\to f \, x \quad \text{at the rate } k"),
        ("T := log(2)/k", r"T &:= \frac{\log{\left(2 \right)}}{k}"),
        ("x(-1.5) = 1.23456", r"x\left(-1.5\right) &= 1.23456"),
        ("x -= d", r"x &\mathrel{+}= -d"),
        ("x'' = -pi*x - c*x'", r"x'' &= -\pi \, x - c \, x'"),
    ],
)
def test_statements_keep_their_symbols(statement, latex):
    statements = Statements(frozenset({"x", "x_dot", "y", "d"}), {"x_dot": "x"})
    assert statements.lines([statement], LATEX) == [latex]


def test_a_statement_keeps_its_authors_order_of_terms():
    written = Statements(frozenset("xu"), {})
    [line] = written.lines(["x' = -u*exp(-x) + 1e-3*x**-2 - (a + b)*x + c"], TEXT)
    assert line == "x' = -u*exp(-x) + 0.001/x^2 - (a + b)*x + c"


def test_a_pasted_minus_keeps_its_sign():
    written = Statements(frozenset("xy"), {})
    assert written.lines(["x' = -a*x − b*y"], TEXT) == ["x' = -a*x - b*y"]


def test_only_brackets_around_a_fraction_grow():
    written = Statements(frozenset("x"), {})
    assert "<mo>(</mo>" not in written.formula("log(2)/k", MATHML)
    assert written.formula("sin(x)*log(x/k)", MATHML).count("<mo>(</mo>") == 1


def test_a_power_of_ten_is_bracketed_as_a_base():
    written = Statements(frozenset("x"), {})

    def seen(formula):
        return as_seen(ElementTree.fromstring(written.formula(formula, MATHML)))

    assert seen("2.5e-7**x") == "(2.5×10**(−7))**(x)"
    assert seen("x**2.5e-7") == "x**(2.5×10**(−7))"
    assert seen("3*6e23**x") == "3·(6×10**(23))**(x)"
    assert seen("3*6e23*x") == "3·6×10**(23)*x"
    assert written.formula("2.5e-7**x", LATEX) == r"\left(2.5 \times 10^{-7}\right)^{x}"
