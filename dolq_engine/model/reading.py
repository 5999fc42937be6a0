"""From statements to a model, to the letter: numbers stay, and other names are constants."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import sympy
from sympy.core.function import AppliedUndef

from dolq_engine.errors import InputError, ParseError, unknown
from dolq_engine.model.constants import Constant
from dolq_engine.model.functions import TIME, symbol
from dolq_engine.model.language import MAX_PARTS, bounded, parse_expression, size
from dolq_engine.model.model import Model, start_of
from dolq_engine.model.parsing import guess, multiplied_out, split_constant
from dolq_engine.model.parts import GIVEN, Change, Delay, Formula, Jump, Process
from dolq_engine.model.shapes import SLOTS
from dolq_engine.model.statements import Statement, statements
from dolq_engine.model.terms import Term, numeral


def read_model(
    lines: Iterable[str],
    inputs: Collection[str] = (),
    doses: Collection[str] = (),
    states: Iterable[str] = (),
    whole: bool = True,
) -> Model:
    """`states` come first, and need no statement. Unless `whole`, rates are multiplied out."""
    return _Reader(statements(lines), inputs, doses, states).model(whole)


def parse_system(equations: Mapping[str, str], inputs: Collection[str] = ()) -> Model:
    """One rate for each state, multiplied out."""
    rates = [Statement("rate", x, text, (Change(x),)) for x, text in equations.items()]
    return _Reader(rates, inputs, (), ()).model(whole=False)


def parse_equation(text: str, state: str, variables: Collection[str]) -> list[Term]:
    """The terms of one rate, multiplied out."""
    return list(parse_system({state: text}, variables).terms)


class _Reader:
    def __init__(
        self,
        given: list[Statement],
        inputs: Collection[str],
        doses: Collection[str],
        states: Iterable[str],
    ) -> None:
        self.given, self.doses = given, doses
        moved = (change.state for statement in given for change in statement.changes)
        self.states = tuple(dict.fromkeys((*states, *moved)))
        for name in (name for name in self.states if name.startswith("_")):
            raise InputError(f"A state's name cannot start with an underscore, as {name} does.")
        self.variables = {TIME, *self.states, *inputs, *doses}
        self.decimals: dict[str, float] = {}
        self.delays: dict[str, Delay] = {}
        self.defined = _resolved({s.name: self._parse(s) for s in self._of("definition")})
        for name in self.defined.keys() & {TIME, *self.states}:
            raise InputError(f"{name} is defined with :=, so it cannot also be a state or time.")
        for statement in (*self._of("start"), *self._of("jump")):
            if statement.name not in self.states:
                raise unknown(f"state in a {statement.kind}:", statement.name, self.states)

    def model(self, whole: bool) -> Model:
        times = sorted({statement.time for statement in self._of("start")})
        if len(times) > 1:
            raise InputError(f"The starts are at {times[0]:g} and at {times[1]:g}. Use one time.")
        model = Model(
            self.states,
            tuple(p for s in self.given if s.changes for p in self._processes(s, whole)),
            definitions={name: self._formula(x) for name, x in self.defined.items()},
            starts=self._starts(),
            origin=times[0] if times else None,
            jumps=tuple(map(self._jump, self._of("jump"))),
        )
        model = replace(model, delays=tuple(self.delays.values()))
        names = [name for process in model.processes for name in process.constants]
        names += [name for formula in model.formulas for name in formula.constants]
        for name in names:
            if name.endswith("_dot") and (state := name.removesuffix("_dot")) in self.variables:
                raise InputError(f"{state}' can stand in a formula only if {state}'' is given.")
        table = {
            name: Constant(self.decimals[name], name, fixed=True)
            if name in self.decimals
            else Constant(name=name)
            for name in names
        }
        return replace(model, constants=table)

    def _processes(self, statement: Statement, whole: bool) -> Iterator[Process]:
        rate = self._undelayed(self._expression(statement))
        reaction = statement.kind == "process"
        for change in statement.changes:
            if change.constant and change.constant in {*self.variables, *self.defined}:
                raise InputError(f"The yield {change.constant} must be a number or a constant.")
        summands = sympy.Add.make_args(rate) if whole else multiplied_out(rate, self.variables)
        for summand in [rate] if reaction else filter(None, summands):
            lead, rest = split_constant(summand, self.variables, as_sum=False)
            number, lead = lead.as_coeff_Mul()
            if not reaction and not lead.is_Symbol:  # 0.2*1.5*x has the shape x
                named = {s.name for s in lead.free_symbols} - self.decimals.keys()
                numbers, lead = split_constant(lead, named, as_sum=False)
                number *= guess(numbers, self.decimals).value
            names = sorted((s for s in sympy.Mul.make_args(lead) if s.is_Symbol), key=self._rank)
            coefficient = names[0] if names else sympy.S.One
            # A reaction keeps its yields as written, so its rate keeps its number.
            law = self._formula(lead / coefficient * rest * (number if reaction else 1))
            name = str(coefficient) if names else ""
            process = Process(name, law, statement.changes, reaction, GIVEN)
            yield (
                replace(process, reason=statement.name)
                if reaction
                else process.scaled(float(number))
            )

    def _rank(self, name: sympy.Symbol) -> tuple[bool, str]:
        return name.name in self.decimals, name.name

    def _starts(self) -> dict[str, Formula]:
        """In a start, a state stands for its own start, which is a constant if none is given."""
        starts = {}
        for statement in self._of("start"):
            formula = self._expression(statement)
            calls = (call for call in formula.atoms(AppliedUndef) if call.name in self.states)
            starts[statement.name] = formula.xreplace({call: symbol(call.name) for call in calls})
        used = {s.name for formula in starts.values() for s in formula.free_symbols}
        free = (state for state in self.states if state in used and state not in starts)
        starts |= {state: symbol(start_of(state)) for state in free}
        return {state: self._formula(x, False) for state, x in _resolved(starts).items()}

    def _jump(self, statement: Statement) -> Jump:
        amount = self._formula(self._expression(statement), False)
        doses = tuple(sorted(amount.shape.variables.intersection(self.doses)))
        if not doses:
            raise InputError(
                f"The jump of {statement.name} needs a column that has a number only in the rows "
                f'where it happens, and is used nowhere else: "{statement.name} += dose/V".'
            )
        return Jump(statement.name, amount, doses)

    def _of(self, kind: str) -> list[Statement]:
        return [statement for statement in self.given if statement.kind == kind]

    def _parse(self, statement: Statement) -> sympy.Expr:
        return parse_expression(statement.formula, self.variables, self.decimals, delays=True)

    def _expression(self, statement: Statement) -> sympy.Expr:
        return _substituted(self._parse(statement), self.defined)

    def _undelayed(self, expression: sympy.Expr) -> sympy.Expr:
        """With a variable of its own for each delayed one."""
        names = {}
        for call in sorted(expression.atoms(AppliedUndef), key=str):
            lag = sympy.expand(symbol(TIME) - call.args[0])
            numbers = {symbol(name): numeral(value) for name, value in self.decimals.items()}
            name = f"{call.name}(t - {sympy.Mul(lag.xreplace(numbers))})"
            name = f"{call.name}(t - ({lag.xreplace(numbers)}))" if lag.is_Add else name
            if lag.could_extract_minus_sign() or self.variables & set(map(str, lag.free_symbols)):
                raise InputError(f"Write a delay as {call.name}(t - lag), with a constant lag.")
            self.delays[name] = Delay(name, call.name, Formula.of(lag, ()))
            names[call] = symbol(name)
        self.variables |= self.delays.keys()
        return expression.xreplace(names)

    def _formula(self, expression: sympy.Expr, delays: bool = True) -> Formula:
        expression = self._undelayed(expression)
        for part in expression.atoms(sympy.Pow, sympy.Function):
            guess(part, self.decimals)  # refuses numbers such as 1/(0.5 - 0.5)
        names = {s.name for s in expression.free_symbols}
        if not delays and (delayed := names & self.delays.keys()):
            raise InputError(f"A start or a jump cannot use a delay such as {min(delayed)}.")
        if len(names - self.variables) >= len(SLOTS):
            raise InputError(f"A term may hold at most {len(SLOTS) - 1} constants.")
        return Formula.of(expression, self.variables)


def _resolved(formulas: dict[str, sympy.Expr]) -> dict[str, sympy.Expr]:
    """Formulas that may name each other, each written out in full."""
    needs = {name: formulas.keys() & set(map(str, x.free_symbols)) for name, x in formulas.items()}
    done: dict[str, sympy.Expr] = {}
    try:
        for name in TopologicalSorter(needs).static_order():
            done[name] = _substituted(formulas[name], done)
    except CycleError as error:
        raise InputError(f"{error.args[1][0]} is defined in terms of itself.") from None
    return {name: done[name] for name in formulas}


def _substituted(expression: sympy.Expr, formulas: Mapping[str, sympy.Expr]) -> sympy.Expr:
    used = {s: formulas[s.name] for s in expression.free_symbols if s.name in formulas}
    added = sum(expression.count(name) * size(formula) for name, formula in used.items())
    if added > 10 * MAX_PARTS:
        raise InputError("With its definitions written out, a formula is too long.")
    try:
        return bounded(expression.xreplace(used)) if used else expression
    except ParseError as error:
        raise InputError(f"With its definitions written out, a formula fails: {error}.") from None
