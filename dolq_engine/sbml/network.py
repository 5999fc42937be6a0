"""An SBML model as statements, and the value of each of its quantities at time zero."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dolq_engine.data.decoding import decoded
from dolq_engine.data.names import distinct, identifier
from dolq_engine.errors import InputError, ParseError
from dolq_engine.model.functions import TIME
from dolq_engine.model.language import parse_expression
from dolq_engine.sbml.formulas import Translator, enclosed, factors, libsbml, number, product


@dataclass(frozen=True)
class Network:
    """`dynamics` has the processes and rates, and `rules` the formulas that hold at all times.

    `initial` has a number or a formula for each state and constant that the file gives one.
    `parameters` are the constants that are no compartment or species. `names` has the name in all
    these for each identifier of the file.
    """

    states: tuple[str, ...]
    dynamics: tuple[str, ...]
    rules: dict[str, str]
    initial: dict[str, str]
    parameters: frozenset[str]
    names: dict[str, str]


def safe_name(wanted: str, taken: Collection[str]) -> str:
    """A name that the model language reads as itself. `e^x` and `x_dot` have meanings there."""
    name = identifier(wanted)
    return distinct(f"{name}_" if name == "e" or name.endswith("_dot") else name, taken)


def read_network(path: Path) -> Network:
    """Raises `InputError`, which names whatever part of the file cannot be imported."""
    try:
        text = decoded(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the SBML file {path}: {error.strerror}.") from None
    try:
        if "<!ENTITY" in text:
            raise InputError("it declares XML entities")
        # The text is decoded already, whatever encoding its first line names.
        document = libsbml.readSBMLFromString(re.sub(r"^\s*<\?xml\s[^>]*>\n?", "", text))
        _require_sound(document)
        return _Reader(document.getModel()).network()
    except InputError as error:
        raise InputError(f"Cannot import {path}: {str(error).rstrip('.')}.") from None


def _require_sound(document: Any) -> None:
    model = document.getModel()
    for error in map(document.getError, range(document.getNumErrors())):
        # Published files often lack an attribute that has no bearing on the equations.
        if error.isFatal() or (error.isError() and (error.isXML() or model is None)):
            raise InputError(f"it is not SBML ({error.getShortMessage()})")
        if error.isError() and error.getCategory() == libsbml.LIBSBML_CAT_MATHML_CONSISTENCY:
            raise InputError(f"line {error.getLine()} has a bad formula")
    if model is None:
        raise InputError("it holds no SBML model")
    for plugin in map(document.getPlugin, range(document.getNumPlugins())):
        if (package := plugin.getPackageName()) in ("comp", "fbc", "multi", "qual", "spatial"):
            raise InputError(f"it uses the SBML package {package}")
    if document.getNumUnknownPackages():
        raise InputError(f"it uses the SBML package {document.getUnknownPackagePrefix(0)}")
    unsupported = {
        "the event": model.getListOfEvents(),
        "the algebraic rule": [x for x in model.getListOfRules() if x.isAlgebraic()],
        "the fast reaction": [x for x in model.getListOfReactions() if x.getFast()],
        "a conversion factor in": [
            x for x in (model, *model.getListOfSpecies()) if x.isSetConversionFactor()
        ],
    }
    for what, parts in unsupported.items():
        for part in parts:
            name = part.getIdAttribute() or f"on line {part.getLine()}"
            raise InputError(f"it has {what} {name}, which is not supported")


@contextmanager
def _within(part: str) -> Iterator[None]:
    try:
        yield
    except ParseError as error:
        raise InputError(f"{part} is not supported: {error}") from None


class _Reader:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.functions = {x.getId(): x for x in model.getListOfFunctionDefinitions()}
        self.species = {x.getId(): x for x in model.getListOfSpecies()}
        self.compartments = {x.getId(): x for x in model.getListOfCompartments()}
        self.parameters = {x.getId(): x for x in model.getListOfParameters()}
        self.names: dict[str, str] = {}
        known = (*self.species, *self.compartments, *self.parameters)
        for wanted in sorted(known, key=lambda wanted: safe_name(wanted, ()) != wanted):
            self.names[wanted] = safe_name(wanted, self.names.values())
        self.scope = dict(self.names)  # with the rate that each reaction's name stands for
        self.ruled = {rule.getVariable() for rule in model.getListOfRules()}
        self.locals: dict[str, float] = {}
        self.moved: set[str] = set()

    def network(self) -> Network:
        for name in sorted(self.ruled & self.compartments.keys()):
            raise InputError(f"the compartment {name} changes its size, which is not supported")
        assigned = [x.getSymbol() for x in self.model.getListOfInitialAssignments()]
        for name in sorted({*self.ruled, *assigned} - self.names.keys()):
            raise InputError(f"it assigns to {name}, which is no species, parameter or compartment")
        states = [self.names[x] for x in self.species if self._reacts(x)]
        dynamics = [line for x in self.model.getListOfReactions() for line in self._processes(x)]
        dynamics += [f"{state}' = 0" for state in states if state not in self.moved]
        rules = {}
        for rule in self.model.getListOfRules():
            name = self.names[rule.getVariable()]
            formula = self._formula(rule.getMath(), f"the rule for {rule.getVariable()}")
            if rule.isRate():
                states.append(name)
                dynamics.append(f"{name}' = {formula}")
            else:
                rules[name] = formula
        if not states:
            raise InputError("nothing in it changes by a reaction or a rate rule")
        initial = {name: x for name, x in self._initial().items() if name not in rules}
        parameters = {*map(self.names.__getitem__, self.parameters), *self.locals}
        parameters -= {*states, *rules}
        return Network(
            tuple(states), tuple(dynamics), rules, initial, frozenset(parameters), self.names
        )

    def _reacts(self, name: str) -> bool:
        species = self.species[name]
        return not (species.getBoundaryCondition() or species.getConstant() or name in self.ruled)

    def _volume(self, name: str) -> str:
        """The compartment by whose size an amount is divided, unless the species is an amount."""
        species = self.species[name]
        if (compartment := self.compartments.get(species.getCompartment())) is None:
            raise InputError(f"the species {name} is in no compartment of the model")
        flat = compartment.getSpatialDimensionsAsDouble() == 0
        return "" if species.getHasOnlySubstanceUnits() or flat else self.names[compartment.getId()]

    def _initial(self) -> dict[str, str]:
        values = {x: c.getSize() if c.isSetSize() else 1 for x, c in self.compartments.items()}
        values |= {x: p.getValue() for x, p in self.parameters.items() if p.isSetValue()}
        units = {}
        for name, species in self.species.items():
            volume = self._volume(name)
            if species.isSetInitialAmount():
                values[name], units[name] = species.getInitialAmount(), volume and f"/{volume}"
            elif species.isSetInitialConcentration():
                values[name] = species.getInitialConcentration()
                units[name] = "" if volume else f"*{self.names[species.getCompartment()]}"
        initial = {name: number(x) for name, x in self.locals.items() if math.isfinite(x)}
        for name, value in values.items():
            if math.isfinite(value):
                initial[self.names[name]] = number(value) + (units.get(name, "") if value else "")
        for assignment in self.model.getListOfInitialAssignments():
            name = assignment.getSymbol()
            initial[self.names[name]] = self._formula(assignment.getMath(), f"the start of {name}")
        return initial

    def _processes(self, reaction: Any) -> Iterator[str]:
        """One for each compartment in which the reaction moves a concentration."""
        part, law = f"the reaction {reaction.getId()}", reaction.getKineticLaw()
        if law is None or law.getMath() is None:
            raise InputError(f"{part} has no rate law")
        scope = dict(self.scope)
        for local in map(law.getParameter, range(law.getNumParameters())):
            taken = {*self.names.values(), *self.locals}
            name = scope[local.getId()] = safe_name(f"{reaction.getId()}_{local.getId()}", taken)
            self.locals[name] = local.getValue() if local.isSetValue() else math.nan
        rate = [self._formula(tree, part, scope) for tree in factors(law.getMath())]
        self.scope[reaction.getId()] = product(rate)
        sides: dict[str, tuple[list[str], list[str]]] = {}
        lists = reaction.getListOfReactants(), reaction.getListOfProducts()
        for side, member in ((k, member) for k, members in enumerate(lists) for member in members):
            name, count = member.getSpecies(), member.getStoichiometry()
            if name not in self.species:
                raise InputError(f"{part} has {name}, which is no species")
            if member.isSetStoichiometryMath() or math.isinf(count):
                raise InputError(f"{part} has no plain number for the stoichiometry of {name}")
            if self._reacts(name):
                amount = "" if math.isnan(count) or abs(count) == 1 else f"{number(abs(count))} "
                own = sides.setdefault(self._volume(name), ([], []))
                own[side ^ (count < 0)].append(amount + self.names[name])
                self.moved.add(self.names[name])
        for volume, (used, made) in sides.items():
            yield f"{' + '.join(used)} -> {' + '.join(made)}; {_quotient(rate, volume)}".strip()

    def _formula(self, tree: Any, part: str, scope: Mapping[str, str] | None = None) -> str:
        with _within(part):
            text = Translator(scope or self.scope, self.functions).text(tree)
            if not text.isidentifier():
                parse_expression(text, (TIME,), {})
        return text


def _quotient(rate: list[str], volume: str) -> str:
    """The product of these factors over the `volume`, which most rate laws have as one of them."""
    if volume in rate:
        return product(rate[: rate.index(volume)] + rate[rate.index(volume) + 1 :])
    return "*".join(map(enclosed, rate)) + f"/{volume}" if volume and rate else product(rate)
