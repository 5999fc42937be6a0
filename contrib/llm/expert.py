"""Can an LLM that knows the field help? It is scripted: this tests the loop, and no real model.

python contrib/llm/expert.py runs each system with `library` alone, and again beside an LLM that
names the form of the one unusual term, without its constants, among wrong ones.
"""

from scripted_runs import is_recovered

from dolq_engine.examples.observing import as_dataset, observe
from dolq_engine.examples.systems import System
from dolq_engine.testing.scripted import Scripted

# Name: rates, start, duration, and the form that an expert would name.
SYSTEMS = {
    "haldane": (["0.2 - 2*x0/(0.5 + x0 + 0.3*x0**2)"], [6], 10, "x0/(K + x0 + a*x0**2)"),
    "warped-pendulum": (
        ["x1", "-0.1*x1 - sin(x0)/(1.6 + cos(x0))**2"],
        [2.5, 0],
        20,
        "sin(x0)/(a + cos(x0))**2",
    ),
    "snap-through": (
        ["x1", "-x0 - 0.1*x1 + 1.5*x0/sqrt(0.4 + x0**2)"],
        [3, 0],
        20,
        "x0/sqrt(a + x0**2)",
    ),
    "beddington": (
        ["x0 - 0.1*x0**2 - 2*x0*x1/(1.5 + x0 + 0.4*x1)", "-0.5*x1 + x0*x1/(1.5 + x0 + 0.4*x1)"],
        [8, 1],
        30,
        "x0*x1/(a + x0 + b*x1)",
    ),
    "gaussian-well": (
        ["x1", "-0.3*x0 - 0.1*x1 - 3*x0*exp(-0.8*x0**2)"],
        [3, 0],
        20,
        "x0*exp(-a*x0**2)",
    ),
    "arctan-friction": (["x1", "-x0 - 0.3*atan(4*x1)"], [4, 0], 15, "atan(a*x1)"),
    "softplus-neuron": (
        ["-x0 + 2*log(1 + exp(-3*x1))", "x0 - 0.1*x1 - 1"],
        [4, -1],
        15,
        "log(1 + exp(a*x1))",
    ),
    "spring-pendulum": (
        ["x1", "-0.1*x1 - sin(x0)/sqrt(1.3 - cos(x0))"],
        [2.8, 0],
        20,
        "sin(x0)/sqrt(a - cos(x0))",
    ),
    "fading-friction": (["x1", "-x0 - x1*exp(-0.7*abs(x1))"], [4, 0], 20, "x1*exp(-a*abs(x1))"),
    "chirp": (["-0.5*x0 + sin(0.3*t**2)"], [1], 10, "sin(a*t**2)"),
}


def main() -> None:
    for number, (name, (rhs, start, end, form)) in enumerate(SYSTEMS.items()):
        system = System(id=number, name=name, rhs=rhs, starts=(start, start), t_end=end, points=200)
        data = as_dataset(system, *observe(system), False)
        expert = Scripted(proposals=[{"x0": ["x0**3", form, "exp(a*x0)"]}])
        alone, beside = (is_recovered(system, data, backend) for backend in (None, expert))
        print(f"{name:20} alone: {alone!s:6} with the expert: {beside}", flush=True)


if __name__ == "__main__":
    main()
