"""Each statement of the model language, what it means, and how it is refused."""

import random

import numpy as np
import pytest

from dolq_engine.errors import InputError
from dolq_engine.model.model import Model
from dolq_engine.model.parsing import parse_terms
from dolq_engine.model.reading import read_model
from dolq_engine.model.statements import lines, mentions
from dolq_engine.model.writing import listing

POINT = {"t": 0.5, "A": 2.0, "B": 3.0, "C": 5.0, "u": 7.0, "dose": 11.0, "A_dot": 13.0}
CONSTANTS = {"k": 0.1, "f": 0.4, "V": 4.0, "lag": 1.5}


def read(text):
    model = read_model(lines(text), inputs=["u"], doses=["dose"])
    return model.with_values((model.named | CONSTANTS)[name] for name in model.constants)


def rates(text, **more):
    model = read(text)
    return dict(zip(model.states, model.rates(POINT | more), strict=True))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[
            (f"{left} = -k*A + u", {"A": 6.8})
            for left in ("A'", "A’", "dA/dt", "d(A)/dt", "d/dt(A)", "dA / dt", "A")
        ],
        *[
            (f"{left} = -k*A - f*A'", {"A": 13, "A_dot": -5.4})
            for left in ("A''", "A″", "d2A/dt2", "d^2A/dt^2", "d²A/dt²")
        ],
        ("A = B; B = -A", {"A": 3, "B": -2}),
        ({"A": "B", "B": "-A"}, {"A": 3, "B": -2}),
        ("A' = 0", {"A": 0}),
        ("# decay\nA' = -k*A  # first order; fast\n\n", {"A": -0.2}),
        ("A + B -> 2 B; k*A*B", {"A": -0.6, "B": 0.6}),
        ("2A + B => 3*C; k*A**2", {"A": -0.8, "B": -0.4, "C": 1.2}),
        ("A → 0.5 B + 1e+1 C; k", {"A": -0.1, "B": 0.05, "C": 1}),
        ("A -> f B; k*A", {"A": -0.2, "B": 0.08}),
        ("A -> 2 f B; k*A", {"A": -0.2, "B": 0.16}),
        ("A -> B; k*A - f*B", {"A": 1, "B": -1}),
        ("A -> B; 2*A/3", {"A": -4 / 3, "B": 4 / 3}),
        ("A + B -> A; 0.25*k*B", {"A": 0, "B": -0.075}),
        ("uptake: A -> B; V*A/(k + A)", {"A": -8 / 2.1, "B": 8 / 2.1}),
        *[(f"C -> {nothing}; k*C", {"C": -0.5}) for nothing in ("", "0", "∅")],
        ("-> C; u/V", {"C": 1.75}),
        ("A -> B; k*A; B -> ; f*B", {"A": -0.2, "B": -1}),
        (["A' = u", "A -> B; k*A"], {"A": 6.8, "B": 0.2}),
        (["A' = -flow", "flow := half*A", "half := k/2"], {"A": -0.1}),
        (["N := A + B", "A -> B; k*A*B/N"], {"A": -0.12, "B": 0.12}),
    ],
    ids=str,
)
def test_rates_and_processes(text, expected):
    assert rates(text) == pytest.approx(expected)


def test_a_process_is_kept_whole_with_one_set_of_constants():
    model = read("A + B -> 2 B; V*A*B/(k + A)")
    assert (len(model.processes), set(model.constants)) == (1, {"V", "k"})
    assert [(term.state, term.coefficient) for term in model.terms] == [("A", -4), ("B", 4)]


def test_numbers_are_fixed_and_names_are_fitted():
    model = read_model(["A' = -0.25*A + k*B", "B' = k*A/(0.25 + f)"])
    assert {name for name, c in model.constants.items() if not c.fixed} == {"k", "f"}


@pytest.mark.parametrize("text", ["0.2*1.5*A", "0.6*A/2.0", "3.0*k*A", "sqrt(0.09)*A"])
def test_numbers_before_a_term_are_no_part_of_its_shape(text):
    [term] = read(f"A' = {text}").terms
    assert (str(term), term.coefficient) == ("A", pytest.approx(0.3))


def test_definitions():
    model = read(["A -> B; k*A", "total := A + B", "seen := total/V", "life := log(2)/k"])
    found = {name: x.evaluate(POINT, model.named) for name, x in model.definitions.items()}
    assert found == pytest.approx({"total": 5, "seen": 1.25, "life": 10 * np.log(2)})
    assert not model.definitions["life"].shape.variables


@pytest.mark.parametrize(
    ("starts", "origin", "expected"),
    [
        ("A(0) = 0", 0, {"A": 0}),
        ("A(-2.5) = dose/V", -2.5, {"A": 2.75}),
        ("A(1e3) = V; B(1000) = 10 - A", 1000, {"A": 4, "B": 6}),
        ("B(1) = 2*A(1); A(1) = V", 1, {"A": 4, "B": 8}),
        ("B(0) = 2*A(0); A(0) = V", 0, {"A": 4, "B": 8}),
        ("A(0) = rest; rest := u/V", 0, {"A": 1.75}),
    ],
)
def test_starts(starts, origin, expected):
    model = read(["A -> B; k*A", starts])
    assert model.origin == origin
    assert {x: start.evaluate(POINT, model.named) for x, start in model.starts.items()} == expected


def test_a_velocity_has_a_start_of_its_own():
    assert list(read(["A'' = -k*A", "A'(0) = 0"]).starts) == ["A_dot"]


def test_a_start_that_another_depends_on_is_one_constant():
    model = read(["A -> B; k*A", "B(0) = 10 - A"])
    assert [model.starts[x].evaluate({}, {"A(0)": 3}) for x in "AB"] == [3, 7]


@pytest.mark.parametrize(
    ("text", "amount"), [("C += dose/V", 2.75), ("C -= dose + 1", -12), ("C -= f*dose*C", -22)]
)
def test_jumps(text, amount):
    model = read(["C -> ; k*C", text])
    [jump] = model.jumps
    assert (jump.state, jump.doses) == ("C", ("dose",))
    assert jump.amount.evaluate(POINT, model.named) == pytest.approx(amount)


@pytest.mark.parametrize(
    ("text", "source", "lag"),
    [
        ("u(t - lag)", "u", 1.5),
        ("A(t - 14)", "A", 14),
        ("A(t-0.25)", "A", 0.25),
        ("u(t - 2*lag - 1)", "u", 4),
        ("u(t - wait); wait := 2*lag", "u", 3),
    ],
)
def test_delays(text, source, lag):
    model = read(f"A' = k*{text}")
    [delay] = model.delays
    assert (delay.source, delay.lag.evaluate({}, model.named)) == (source, lag)
    assert rates(f"A' = k*{text}", **{delay.name: 30.0}) == {"A": 3}
    assert model.equations() == {"A": f"0.1*{source}(t - {lag:g})"}
    assert model.terms[0].uses(source)


def test_the_names_that_could_be_columns():
    measured, inputs, doses = mentions(["A -> B; k*u*A", "seen := B", "A += 1e3*dose"])
    assert (measured, doses) == ({"A", "B", "seen"}, {"dose"})
    assert "u" in inputs and "dose" not in inputs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A' = -k*B; B = 2*A", r"B' = 2\*A.*B := 2\*A"),
        ("A' = 1; dA/dt = 2", "two equations for A"),
        ("A' = 1; A'' = 2", "two equations for A"),
        ("A' = s; s := 1; s := 2", "two definitions for s"),
        ("A' = 1; A(0) = 1; A(0) = 2", "two starts for A"),
        ("A -> B; k; A(0) = 1; B(1) = 2", "at 0 and at 1"),
        ("A' = 1; A := 2", "cannot also be a state"),
        ("A' = 1; t := 2", "cannot also be a state or time"),
        ("A' = p; p := q; q := p + 1", "in terms of itself"),
        ("A -> B; k; A(0) = B; B(0) = A", "in terms of itself"),
        ("A' = 1; Z(0) = 1", "Z"),
        ("A' = 1; Z += dose", "Z"),
        ("A' = 1; A += 5", "needs a column"),
        ("A' = 1; A += dose*u(t - 1)", "cannot use a delay"),
        ("A' = B'; B' = 1", "only if B''"),
        ("A -> u B; k*A", "yield u"),
        ("A' = u(t + 1)", "constant lag"),
        ("A' = u(t - A)", "constant lag"),
        ("A' = u(2*t)", "constant lag"),
        ("A' = u(3)", "constant lag"),
        ("A' = u(t - A(t - 1))", "Cannot read"),
        ("A' = k(t - 1)", "not one of the functions"),
        *[
            (text, "Cannot read the equation.*a process")
            for text in ("A -> B", "-> ; k", "A - B -> C; k", "A' =", "A''' = 1", "2 := A", "A")
        ],
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        *[
            f"A' = 1; {left} {formula}"
            for left in ("B' =", "A -> B;", "s :=", "A(0) =", "A += dose*")
            for formula in ("__import__('os')", "A.__class__", "9**9**9", "\x1b[2J", "A\x00")
        ],
        "A' = u(t - __import__('os'))",
        "\x1b[2J -> B; k",
        "A' = 1; B = \x1b[2J",
        "__decimal0' = 0.5",
        "_a' = 1/(k + _a)",
        "1e999 A -> B; k",
        "A' = 1; A(1e999) = 0",
        "A' = s; s := 1/z; z := 0",
        "A' = sqrt(z); z := -1",
        pytest.param("A" * 50_000, id="long name"),
        pytest.param("A" * 50_000 + "' = 1; " + "A" * 50_000 + "' = 2", id="long name twice"),
        pytest.param("A' = " + "A" * 50_000, id="long formula"),
        pytest.param("1" * 3000 + "? -> B; k", id="long yield"),
        pytest.param("A" + " " * 50_000 + "? -> B; k", id="spaces"),
        pytest.param(
            ["A' = s40", "s0 := A", *(f"s{n + 1} := sin(s{n}) + cos(s{n})" for n in range(40))],
            id="doubling definitions",
        ),
        pytest.param(
            ["A' = s9", "s0 := 9", *(f"s{n + 1} := s{n}**24" for n in range(9))], id="tower"
        ),
        pytest.param("A' = " + "*".join(f"sin(k{n} + A)" for n in range(27)), id="constants"),
    ],
)
def test_hostile_statements_are_refused_with_a_printable_message(text):
    with pytest.raises(InputError) as error:
        read(text)
    assert str(error.value).isprintable()
    assert len(str(error.value)) < 500


def test_random_statements_are_read_or_refused():
    lefts = ["A' =", "B'' =", "A -> B;", "2 A + B -> f C;", "s :=", "A(0) =", "A +=", "B(0) ="]
    pieces = [*"ABsku0+-*/;", "dose", "0.5", "A'", "u(t - k)", "A(t - 1)", "A(0)", "->", "sqrt(s)"]
    draw, readable = random.Random(0), 0
    for _ in range(3000):
        text = [
            f"{left} {' '.join(draw.choices(pieces, k=draw.choice([1, 1, 3])))}"
            for left in draw.sample(lefts, draw.randint(1, 3))
        ]
        try:
            model = read(text)
        except InputError:
            continue
        readable += 1
        delayed = {delay.name: 1.0 for delay in model.delays}
        point = dict.fromkeys(model.states, 1.0) | POINT | delayed
        with np.errstate(all="ignore"):
            model.rates({name: np.float64(x) for name, x in point.items()})
    assert readable > 100


@pytest.mark.parametrize("seed", range(10))
def test_a_found_model_is_written_as_statements_that_read_back_the_same(seed):
    rng = np.random.default_rng(seed)
    forms = ["1", "A", "A*B", "B/(k + B)", "exp(k*A)", "sin(k*t + f)", "u*A**k"]
    terms = [
        term.with_values(rng.normal(0, 1, len(term.constants)))
        for state in "AB"
        for text in rng.choice(forms, 3, replace=False)
        for term in parse_terms(text, state, POINT)
    ]
    model = Model.of(("A", "B"), terms)
    written = listing(model)
    values = {new: sign * model.named[old] for old, (new, sign) in written.names.items()}
    again = read_model(lines(written.statements), inputs=["u"])
    assert min(values.values()) > 0
    assert again.rates(POINT, [values[name] for name in again.constants]) == pytest.approx(
        model.rates(POINT)
    )
