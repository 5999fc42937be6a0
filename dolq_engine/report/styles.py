"""How the parts of a formula are spelled: as text, in LaTeX and in MathML."""

import re
import unicodedata
from collections.abc import Sequence
from html import escape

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


class Style:
    """Plain text, which the term language reads back. `tight` parts need no brackets."""

    def number(self, text: str) -> str:
        return text

    def name(self, name: str, primes: int) -> str:
        return name + "'" * primes

    def sum(self, terms: Signed) -> str:
        text = " ".join(f"{sign} {term}" for sign, term in terms)
        return text[0].strip("+") + text[2:]

    def product(self, factors: Sequence[str]) -> str:
        return "*".join(factors)

    def fraction(self, above: str, below: str, tight_above: bool, tight_below: bool) -> str:
        return f"{self._held(above, tight_above)}/{self._held(below, tight_below)}"

    def power(self, base: str, exponent: str, tight: bool) -> str:
        return f"{base}^{self._held(exponent, tight)}"

    def call(self, function: str, arguments: Sequence[str]) -> str:
        return function + self.brackets(", ".join(arguments))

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

    def _held(self, part: str, tight: bool) -> str:
        return part if tight else self.brackets(part)


class Latex(Style):
    def number(self, text: str) -> str:
        return re.sub(r"e(.+)", r" \\times 10^{\1}", text)

    def name(self, name: str, primes: int) -> str:
        base, index = _indexed(name)
        return _word(base) + (f"_{{{_word(index)}}}" if index else "") + "'" * primes

    def product(self, factors: Sequence[str]) -> str:
        return _product(factors, r" \, ", r" \cdot ", word=r"\mathrm")

    def fraction(self, above: str, below: str, tight_above: bool, tight_below: bool) -> str:
        return rf"\frac{{{above}}}{{{below}}}"

    def power(self, base: str, exponent: str, tight: bool) -> str:
        return f"{{{base}}}^{{{exponent}}}"

    def call(self, function: str, arguments: Sequence[str]) -> str:
        if function == "sqrt":
            return rf"\sqrt{{{arguments[0]}}}"
        if function == "abs":
            return rf"\left|{arguments[0]}\right|"
        command = r"\operatorname{sign}" if function == "sign" else f"\\{function}"
        return super().call(command, arguments)

    def brackets(self, inside: str) -> str:
        return rf"\left({inside}\right)"

    def equation(self, left: str, terms: Signed, relation: str = "=") -> str:
        relation = r"\mathrel{+}=" if relation == "+=" else relation
        return f"{left} &{relation} {self.sum(terms)}"

    def reaction(self, used: Signed, made: Signed, rate: Signed) -> str:
        left, right = (self.sum(side) if side else r"\emptyset" for side in (used, made))
        return rf"{left} &\to {right} \quad \text{{at the rate }} {self.sum(rate)}"


class MathML(Style):
    """Each method returns one element, but for `equation` and `reaction`."""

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

    def product(self, factors: Sequence[str]) -> str:
        return _row(_product(factors, _SPACE, _DOT, word='class="word"'))

    def fraction(self, above: str, below: str, tight_above: bool, tight_below: bool) -> str:
        return f"<mfrac>{above}{below}</mfrac>"

    def power(self, base: str, exponent: str, tight: bool) -> str:
        return f"<msup>{base}{exponent}</msup>"

    def call(self, function: str, arguments: Sequence[str]) -> str:
        if function == "sqrt":
            return f"<msqrt>{arguments[0]}</msqrt>"
        if function == "abs":
            return _row(f"<mo>|</mo>{arguments[0]}<mo>|</mo>")
        return _row(f"<mi>{function}</mi>{self.brackets('<mo>,</mo>'.join(arguments))}")

    def brackets(self, inside: str) -> str:
        stretch = "" if "<mfrac>" in inside else ' stretchy="false"'
        return _row(f"<mo{stretch}>(</mo>{inside}<mo{stretch}>)</mo>")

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


def _product(factors: Sequence[str], space: str, dot: str, word: str) -> str:
    """A dot follows a name of several letters, which a space would not set apart."""
    return (
        "".join(factor + (dot if word in factor else space) for factor in factors[:-1])
        + factors[-1]
    )


def _row(inside: str) -> str:
    return f"<mrow>{inside}</mrow>"


def _sign(sign: str) -> str:
    return f"<mo>{sign.replace('-', '−')}</mo>"
