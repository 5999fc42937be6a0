"""Text, LaTeX and MathML. SymPy prints the formulas; names, numbers and lines are spelled here."""

import re
import unicodedata
from collections.abc import Sequence
from html import escape
from typing import Any

import sympy

# Each term of a sum with its sign, `+` or `-`.
Signed = Sequence[tuple[str, str]]

_SMALL = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega"
)
_CAPITAL = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_GREEK = dict(zip(f"{_SMALL} {_CAPITAL}".split(), "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", strict=True))
_COMMANDS = {spelling: f"\\{name}" for name in _GREEK for spelling in (name, _GREEK[name])}
# Greek letters that LaTeX writes as the Latin ones that they look like, and the final sigma.
_LETTERS = _COMMANDS | dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΥΧο", "ABEZHIKMNOPTYXo", strict=True))
_LETTERS |= {"ς": r"\varsigma", "_": r"\_"}
_SPACE = '<mspace width="0.22em"></mspace>'
_DOT = '<mo lspace="0.12em" rspace="0.12em">·</mo>'
# A number with a power of ten, where it is itself the base of a power.
_SCALED_BASE = r"(?<=<msup>)<mrow><mn>[^<]*</mn><mo>&#215;</mo>.*?</mrow>"


class _Spelled(sympy.Symbol):  # type: ignore[misc]
    """Printers would take a plain symbol's name apart, and would not escape it."""

    def _sympystr(self, printer: Any) -> str:
        return str(self.name).partition(" ")[2]

    _latex = _sympystr

    def _mathml_presentation(self, printer: Any) -> Any:
        return printer.dom.createTextNode(self._sympystr(printer))


def spelled(text: str, place: int = 0) -> sympy.Expr:
    """Prints as `text`. MathML's printer always sorts factors, so `place` leads the name."""
    return _Spelled(f"{place:03} {text}")


class Style:
    """Plain text, which the term language reads back."""

    power = "^"

    def write(self, formula: sympy.Expr) -> str:
        return str(sympy.sstr(formula, order="none")).replace("**", self.power)

    def number(self, text: str) -> str:
        return text

    def name(self, name: str, primes: int) -> str:
        return name + "'" * primes

    def sum(self, terms: Signed) -> str:
        text = " ".join(f"{sign} {term}" for sign, term in terms)
        return text[0].strip("+") + text[2:]

    def product(self, factors: Sequence[str]) -> str:
        parts = (spelled(factor, place) for place, factor in enumerate(factors))
        return self.write(sympy.Mul(*parts, evaluate=False))

    def call(self, function: str, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
        """A function that SymPy does not know, and so cannot rewrite."""
        return sympy.Function(function)(*arguments)

    def brackets(self, inside: str) -> str:
        return f"({inside})"

    def delayed(self, name: str, time: str) -> str:
        return name + self.brackets(time)

    def equation(self, left: str, terms: Signed, relation: str = "=") -> str:
        return f"{left} {relation} {self.sum(terms)}"

    def reaction(self, used: Signed, made: Signed, rate: Signed) -> str:
        left, right = (self.sum(side) if side else "" for side in (used, made))
        return f"{left} -> {right}; {self.sum(rate)}".strip()

    def marked(self, term: str) -> str:
        return term


class _Typeset(Style):
    def call(self, function: str, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
        if function == "abs":
            return sympy.Abs(*arguments, evaluate=False)
        return super().call(function, arguments)


class Latex(_Typeset):
    def write(self, formula: sympy.Expr) -> str:
        times = r" \cdot " if _has_word(formula, r"\mathrm") else r" \, "
        return str(sympy.latex(formula, order="none", mul_symbol=times))

    def number(self, text: str) -> str:
        return re.sub(r"e(.+)", r" \\times 10^{\1}", text)

    def name(self, name: str, primes: int) -> str:
        base, index = _indexed(name)
        return _word(base) + (f"_{{{_word(index)}}}" if index else "") + "'" * primes

    def brackets(self, inside: str) -> str:
        return rf"\left({inside}\right)"

    def equation(self, left: str, terms: Signed, relation: str = "=") -> str:
        relation = r"\mathrel{+}=" if relation == "+=" else relation
        return f"{left} &{relation} {self.sum(terms)}"

    def reaction(self, used: Signed, made: Signed, rate: Signed) -> str:
        left, right = (self.sum(side) if side else r"\emptyset" for side in (used, made))
        return rf"{left} &\to {right} \quad \text{{at the rate }} {self.sum(rate)}"


class MathML(_Typeset):
    """Each method returns one element, but for `equation` and `reaction`."""

    def write(self, formula: sympy.Expr) -> str:
        text: str = sympy.mathml(formula, "presentation", order="none", mul_symbol="*")
        text = re.sub(r"(?<=</mn>)<mo>\*</mo>(?=(?:<msup>|<mrow>)*<mn>)", _DOT, text)
        text = re.sub(_SCALED_BASE, lambda base: self.brackets(base[0]), text)
        text = text.replace("<mo>*</mo>", _DOT if _has_word(formula, 'class="word"') else _SPACE)
        return _tight(text.replace("<mo>-</mo>", _sign("-")))

    def number(self, text: str) -> str:
        mantissa, _, exponent = text.replace("-", "−").partition("e")
        if not exponent:
            return f"<mn>{mantissa}</mn>"
        return _row(f"<mn>{mantissa}</mn><mo>×</mo><msup><mn>10</mn><mn>{exponent}</mn></msup>")

    def name(self, name: str, primes: int) -> str:
        base, index = (escape(_GREEK.get(part, part)) for part in _indexed(name))
        tag = "mn" if index.isdigit() else "mi"
        text = f'<mi class="word">{base}</mi>' if len(base) > 1 else f"<mi>{base}</mi>"
        text = f"<msub>{text}<{tag}>{index}</{tag}></msub>" if index else text
        return _row(f"{text}<mtext>{'′' * primes}</mtext>") if primes else text

    def sum(self, terms: Signed) -> str:
        text = "".join(_sign(sign) + term for sign, term in terms)
        return _row(text.removeprefix(_sign("+")))

    def brackets(self, inside: str) -> str:
        return _tight(_row(f"<mo>(</mo>{inside}<mo>)</mo>"))

    def delayed(self, name: str, time: str) -> str:
        return _row(super().delayed(name, time))

    def equation(self, left: str, terms: Signed, relation: str = "=") -> str:
        return f"{self._opening(left, relation)}<span>{self._broken(terms)}</span>"

    def reaction(self, used: Signed, made: Signed, rate: Signed) -> str:
        left, right = (self.sum(side) if side else "<mi>∅</mi>" for side in (used, made))
        words = '<span class="aside">&ensp;at the rate&ensp;</span>'
        right = f"{self.formula(right)}{words}{self._broken(rate)}"
        return f"{self._opening(left, '→')}<span>{right}</span>"

    def marked(self, term: str) -> str:
        return f'<mrow class="marked">{term}</mrow>'

    def formula(self, inside: str) -> str:
        return f'<math displaystyle="true">{inside}</math>'

    def _opening(self, left: str, relation: str) -> str:
        return self.formula(f"{left}<mo>{relation}</mo><mrow></mrow>")

    def _broken(self, terms: Signed) -> str:
        """Browsers do not break a formula across lines, so each term is one of its own."""
        later = (f"<mrow></mrow>{_sign(sign)}{term}" for sign, term in terms[1:])
        return "".join(map(self.formula, (self.sum(terms[:1]), *later)))


TEXT, LATEX, MATHML = Style(), Latex(), MathML()


def _indexed(name: str) -> tuple[str, str]:
    """`x1` and `x_max` have an index; a word such as `glucose_level` has none."""
    found = re.fullmatch(r"([^\W\d_]+)(?:_?(\d+)|_(\w+))?_?", name)
    if found and (len(found[1]) == 1 or found[1] in _GREEK):
        return found[1], found[2] or found[3] or ""
    return name, ""


def _word(word: str) -> str:
    if word in _COMMANDS:
        return _COMMANDS[word]
    if word.isascii() and (len(word) == 1 or word.isdigit()):
        return word
    # pdfLaTeX reads no Greek as text, and no accented letter as mathematics.
    letters = (
        _LETTERS.get(unicodedata.normalize("NFD", c)[0], c if c.isascii() else rf"\text{{{c}}}")
        for c in word
    )
    spaced = (f"{c} " if re.fullmatch(r"\\[a-zA-Z]+", c) else c for c in letters)
    return rf"\mathrm{{{''.join(spaced).rstrip()}}}"


def _has_word(formula: sympy.Expr, mark: str) -> bool:
    """Names of several letters need dots, since a space would not set them apart."""
    return any(mark in part.name for part in formula.free_symbols)


def _tight(text: str) -> str:
    """Brackets grow only around fractions."""
    parts, opened = re.split(r"(<mo>[()]</mo>)", text), []
    for place, part in enumerate(parts):
        if part == "<mo>(</mo>":
            opened.append(place)
        elif part == "<mo>)</mo>" and "<mfrac>" not in "".join(
            parts[(left := opened.pop()) : place]
        ):
            for end in (left, place):
                parts[end] = parts[end].replace("<mo>", '<mo stretchy="false">')
    return "".join(parts)


def _row(inside: str) -> str:
    return f"<mrow>{inside}</mrow>"


def _sign(sign: str) -> str:
    return f"<mo>{sign.replace('-', '−')}</mo>"
