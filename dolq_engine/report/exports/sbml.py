"""SBML Level 3: reactions for processes, rules for rates and definitions, events for doses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy

from dolq_engine.errors import InputError
from dolq_engine.llm.text import plain
from dolq_engine.model.parts import Process
from dolq_engine.report import wording
from dolq_engine.report.exports.code import Code, require_no_delayed_state
from dolq_engine.report.styles import Style, spelled
from dolq_engine.results.scenario import Scenario
from dolq_engine.results.stored import Stored
from dolq_engine.simulation.signals import Signal

try:
    import libsbml
except ImportError:
    raise InputError('SBML needs libSBML. Install it: pip install "dolq-engine[sbml]"') from None

# Simulators test every event at every step, and are unusable long before this many.
MOST_EVENTS = 10_000

_RESERVED = "time avogadro pi exponentiale true false inf infinity nan notanumber"


class Infix(Style):
    """The formula syntax of libSBML."""

    def number(self, text: str) -> str:
        return repr(float(text))

    def name(self, name: str, primes: int = 0) -> str:
        """Identifiers are ASCII. None starts with `_` but those made here, which are thus free."""
        usable = name.isascii() and name[0] != "_" and name.lower() not in _RESERVED.split()
        return name if usable else "_" + name.encode().hex()

    def call(self, function: str, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
        if function == "sign":
            inside = self.write(arguments[0])
            return spelled(f"piecewise(1, {inside} > 0, -1, {inside} < 0, 0)")
        return super().call("ln" if function == "log" else function, arguments)


def write(result: Stored, scenario: Scenario) -> str:
    """Simulators start their clock at 0, so `t` is their time plus that of the start."""
    require_no_delayed_state(scenario.model, "sbml")
    document = libsbml.SBMLDocument(3, 2)
    system = document.createModel()
    _set(system, Id="_model", Name=plain(result.data.name))
    _set(system.createCompartment(), Id="_space", Size=1.0, Constant=True)
    builder = _Builder(system, scenario, wording.labels(result.data))
    builder.add_quantities()
    builder.add_dynamics()
    builder.add_inputs()
    builder.add_doses()
    return str(libsbml.writeSBMLToString(document))


class _Builder:
    def __init__(self, system: Any, scenario: Scenario, labels: dict[str, str]) -> None:
        self.system, self.scenario, self.labels = system, scenario, labels
        self.model, self.course = scenario.model, scenario.course
        self.code = Code(scenario.model, Infix())

    def add_quantities(self) -> None:
        system, code = self.system, self.code
        self._assigned("t", f"time + {self.scenario.origin!r}")
        for state, start in self.scenario.start.items():
            species = system.createSpecies()
            _set(species, Id=code.name(state), Name=self._label(state), Compartment="_space")
            _set(species, InitialAmount=start, HasOnlySubstanceUnits=True)
            _set(species, BoundaryCondition=False, Constant=False)
        for name, value in code.constants.items():
            _set(
                system.createParameter(), Id=code.name(name), Name=name, Value=value, Constant=True
            )
        for state, formula in code.starts.items():
            text = code.text(code.expression(formula), self.course.first_doses)
            self._initially(code.name(state), text)
        for name, formula in self.model.definitions.items():
            if formula.shape.variables.isdisjoint(self.course.doses):
                self._assigned(name, code.formula(formula))

    def add_dynamics(self) -> None:
        """A species in a reaction can have no rate rule, so its other terms are reactions too."""
        processes = self.model.processes
        reacting = {state for process in processes if process.reaction for state in process.states}
        for number, process in enumerate(processes, start=1):
            if reacting.intersection(process.states):
                self._add_reaction(f"_reaction{number}", process)
        for state in (state for state in self.model.states if state not in reacting):
            _define(self.system.createRateRule(), self.code.name(state), self.code.rate(state))

    def add_inputs(self) -> None:
        signals = self.course.inputs
        count = sum(
            len(signals[x].knots) for x in (*signals, *(d.source for d in self.model.delays))
        )
        if (count := count + len(self.course.dose_times)) > MOST_EVENTS:
            raise InputError(
                f"The inputs and doses need {count:,} events, and SBML is written for at most "
                f"{MOST_EVENTS:,}. Export to python instead."
            )
        for name, signal in signals.items():
            self._add_signal(name, signal, 0.0, "")
        for delay in self.model.delays:
            lag = float(delay.lag.evaluate({}, self.model.named))
            text = f" + ({self.code.formula(delay.lag)})"
            self._add_signal(delay.name, signals[delay.source], lag, text)

    def add_doses(self) -> None:
        """Doses at one time take effect in the order of their rows, one after the other."""
        code, course = self.code, self.course
        for row, time in enumerate(course.dose_times.tolist()):
            doses = {name: x[row] for name, x in course.doses.items() if np.isfinite(x[row])}
            values = doses | {name: float(x) for name, x in course.at(np.array(time)).items()}
            jumps = [jump for jump in self.model.jumps if doses.keys() >= set(jump.doses)]
            if not jumps:
                continue
            event = self._event(f"_dose{row + 1}", repr(time - self.scenario.origin))
            _set(event, UseValuesFromTriggerTime=False)
            _set(event.createPriority(), Math=libsbml.parseL3Formula(str(-row)))
            for state in dict.fromkeys(jump.state for jump in jumps):
                amount = sympy.Add(*(code.expression(x.amount) for x in jumps if x.state == state))
                key = code.name(state)
                _define(
                    event.createEventAssignment(), key, f"{key} + ({code.text(amount, values)})"
                )

    def _add_reaction(self, key: str, process: Process) -> None:
        code, reaction = self.code, self.system.createReaction()
        rate = code.text(code.law(process))
        _set(reaction, Id=key, Name=process.reason, Reversible="-" in rate)
        for place, change in enumerate(process.changes, start=1):
            part = reaction.createProduct() if change.factor > 0 else reaction.createReactant()
            _set(part, Species=code.name(change.state), Constant=True)
            amount = abs(change.factor)
            _set(part, Stoichiometry=amount * self.model.named.get(change.constant, 1))
            if change.constant:
                _set(part, Id=f"{key}_yield{place}")
                self._initially(part.getId(), f"{amount!r} * {code.name(change.constant)}")
        for state in self.model.states:
            if state in process.law.shape.variables and state not in process.states:
                _set(reaction.createModifier(), Species=code.name(state))
        _set(reaction.createKineticLaw(), Math=libsbml.parseL3Formula(rate))

    def _add_signal(self, name: str, signal: Signal, lag: float, lag_text: str) -> None:
        """An event at each knot sets a held input, or the polynomial that any other follows."""
        key, origin = self.code.name(name), self.scenario.origin
        degree = int(np.flatnonzero(signal.powers.any(axis=0)).max(initial=0))
        now = np.array(origin)
        first = signal.delayed(lag).taylor(now, now).tolist()
        keys, since = [f"_power{k}_{key}" for k in range(degree + 1)], f"_since_{key}"
        if degree:
            for part, value in (*zip(keys, first, strict=False), (since, 0.0)):
                _set(self.system.createParameter(), Id=part, Value=value, Constant=False)
            terms = (f"{part} * (time - {since})^{k}" for k, part in enumerate(keys[1:], start=1))
            self._assigned(name, " + ".join([keys[0], *terms]))
        else:
            keys, parameter = [key], self.system.createParameter()
            _set(parameter, Id=key, Name=self._label(name), Value=first[0], Constant=False)
        for row, knot in enumerate(signal.knots.tolist()):
            if knot + lag > origin:
                moment = f"{knot - origin!r}{lag_text}"
                event = self._event(f"_change{row}_{key}", moment)
                for part, value in zip(keys, signal.powers[row].tolist(), strict=False):
                    _define(event.createEventAssignment(), part, repr(value))
                if degree:
                    _define(event.createEventAssignment(), since, moment)

    def _event(self, key: str, moment: str) -> Any:
        event, trigger = self.system.createEvent(), libsbml.parseL3Formula(f"time >= {moment}")
        _set(event, Id=key, UseValuesFromTriggerTime=True)
        _set(event.createTrigger(), Math=trigger, Persistent=True, InitialValue=False)
        return event

    def _assigned(self, name: str, formula: str) -> None:
        key = self.code.name(name)
        _set(self.system.createParameter(), Id=key, Name=self._label(name), Constant=False)
        _define(self.system.createAssignmentRule(), key, formula)

    def _initially(self, key: str, formula: str) -> None:
        _set(
            self.system.createInitialAssignment(), Symbol=key, Math=libsbml.parseL3Formula(formula)
        )

    def _label(self, name: str) -> str:
        return plain(self.labels.get(name, name))


def _define(element: Any, variable: str, formula: str) -> None:
    _set(element, Variable=variable, Math=libsbml.parseL3Formula(formula))


def _set(element: Any, **attributes: Any) -> None:
    for name, value in attributes.items():
        getattr(element, f"set{name}")(value)
