"""What users and LLMs wrote stays text in every output."""

import ast
import io
import json
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import libsbml
import pytest
from rich.console import Console

from dolq_engine.data.dataset import Change, Variable
from dolq_engine.report import page, terminal
from dolq_engine.report.exports import export
from dolq_engine.results.answer import Opinion, Prediction
from dolq_engine.run.result import LLMUse, Result

TEXTS = [
    "<script>alert(1)</script><img src=x>",
    '"><b onclick="f()">&amp;',
    "[bold red]x[/bold red] [/] :smile:",
    r"\input{secret} $x$ 100% \end{align}",
    "'''\"\"\"\nimport os\r\n#",
    "=1+1",
    "\x1b[2J\x1b]0;title\x07\x9b\u202e",
    "{{ 7*7 }} $verdict",
]


@pytest.fixture(scope="module")
def worded(make_result):
    """Makes a result with `text` wherever free text can be."""
    base = make_result({"x": "u - x"}, [[0], [2]], range(4), {"u": [1, 1, 0, 0]})

    def make(text):
        def changed(part, *fields, **others):
            return part.model_copy(update=dict.fromkeys(fields, text) | others)

        opinions = [Opinion(evaluator=text, vote="keep", reason=text)]
        answer = changed(
            base.answer,
            "summary",
            "insight",
            "failure",
            stopped="failed",
            changes=[Change(text, text, text)],
            predictions=[Prediction(on=text, r2={"x": 0.5})],
            terms=[changed(t, "origin", "reason", opinions=opinions) for t in base.answer.terms],
            experiments=[
                changed(e, "name", equations={"x": "-x"}) for e in base.answer.experiments
            ],
        )
        time, state, drive = (Variable(name, text, "", text) for name in "txu")
        data = replace(base.data, time=time, states=(state,), inputs=(drive,), notes=(text,))
        llm = LLMUse(calls=1, models=[text])
        run = changed(base.run, "command", llm=llm, settings={text: text}, versions={text: text})
        return Result(answer, replace(data, name=text, description=text), run)

    return make


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.structure, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.structure.append((tag, [name for name, _ in attributes]))

    def handle_data(self, data):
        self.text += data


def assert_shown(text, output):
    assert all(character.isprintable() or character == "\n" for character in output)
    assert text in output or not text.isprintable()


@pytest.mark.parametrize("text", TEXTS)
def test_pages_and_plots(worded, text):
    for draw in (page.render, lambda r: page.render_summary([r])):
        drawn = Page(draw(worded(text)))
        assert drawn.structure == Page(draw(worded("harmless"))).structure
        assert_shown(text, drawn.text)
    figure = worded(text).plot()
    assert ElementTree.fromstring(figure._repr_svg_()).tag.endswith("svg")
    labels = [figure.axes[0].xaxis.label, *figure.legends[0].get_texts()]
    assert not any(label.get_parse_math() for label in labels)
    assert_shown(text, labels[0].get_text())


@pytest.mark.parametrize("text", TEXTS)
def test_terminal(worded, text):
    result = worded(text)
    shows = {terminal.show_data: result.data, terminal.show_result: result}
    for show, subject in [*shows.items(), (terminal.show_summary, [result])]:
        console = Console(file=io.StringIO(), width=200)
        show(subject, console)
        assert_shown(text, console.file.getvalue())


@pytest.mark.parametrize("text", TEXTS)
def test_exports(worded, text):
    def code(result):
        return [type(node) for node in ast.walk(ast.parse(export(result, "python")))]

    def typeset(result):
        return [line for line in export(result, "latex").splitlines() if line[0] != "%"]

    result, harmless = worded(text), worded("harmless")
    assert code(result) == code(harmless)
    assert typeset(result) == typeset(harmless)
    assert result._repr_latex_() == harmless._repr_latex_()
    assert result.simulate().to_csv(index=False) == harmless.simulate().to_csv(index=False)
    assert json.loads(result.to_json())["summary"] == text
    document = libsbml.readSBMLFromString(export(result, "sbml"))
    assert document.getNumErrors() == 0
    assert_shown(text.replace("&amp;", "&"), document.getModel().getSpecies("x").getName())


@pytest.mark.parametrize("text", TEXTS)
def test_the_experiments_of_a_fit(subjects, text):
    def named(name):
        fits = [fit.model_copy(update={"name": name}) for fit in subjects.answer.experiments]
        return replace(subjects, answer=subjects.answer.model_copy(update={"experiments": fits}))

    drawn, console = Page(page.render(named(text))), Console(file=io.StringIO(), width=200)
    assert drawn.structure == Page(page.render(named("harmless"))).structure
    assert_shown(text, drawn.text)
    terminal.show_result(named(text), console)
    assert_shown(text, console.file.getvalue())
    assert len(export(named(text), "csv").splitlines()) == 5
