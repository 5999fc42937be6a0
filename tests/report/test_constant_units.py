import csv
import io
from dataclasses import replace

import pytest

from dolq_engine.data.dataset import Variable
from dolq_engine.model.reading import read_model
from dolq_engine.report.exports import export
from dolq_engine.report.units import constant_units

DRUG = ["G -> A; ka*G", "A -> ; Vmax*C/(Km + C)", "C := A/V", "G += dose", "G(0) = 0"]


@pytest.mark.parametrize(
    ("statements", "known", "units"),
    [
        (
            DRUG,
            {"t": "h", "C": "mg/L", "dose": "mg"},
            {"ka": "1/h", "Vmax": "mg/h", "Km": "mg/L", "V": "L"},
        ),
        (DRUG, {"t": "h", "C": "mg/L"}, {"ka": "1/h", "Km": "mg/L"}),
        (DRUG, {}, {}),
        (["x' = -k*x**n + a*exp(-x/b)"], {"t": "s", "x": "K"}, {"n": "1", "a": "K/s", "b": "K"}),
        (["x'' = -w*sin(x) + g*u(t - lag)"], {"t": "s", "x": "rad"}, {"w": "1/s^2", "lag": "s"}),
        (["x' = -k*x*log(x)"], {"t": "d", "x": "per leaf"}, {"k": "1/d"}),
        (["x' = -k*x**2"], {"t": "d", "x": "per leaf"}, {"k": "1/(d·(per leaf))"}),
        (["x -> y; k*x"], {"t": "s", "x": "kg", "y": "m"}, {}),
    ],
)
def test_units_follow_from_the_columns_or_are_left_out(statements, known, units):
    model = read_model(statements, inputs=["u"], doses=["dose"])
    found = constant_units(model, known)
    assert {name: found[name] for name in model.constants if name in found} == units


def test_a_unit_stays_text_in_the_exports(drug):
    result = replace(drug, data=replace(drug.data, time=Variable("t", "t", r"\input{x}%")))
    assert r"1/(\textbackslash{}input\{x\}\%)" in export(result, "latex")
    rows = csv.DictReader(io.StringIO(export(result, "csv")))
    assert next(rows)["unit"] == r"1/(\input{x}%)"
