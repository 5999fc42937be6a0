"""The commands that list what plugins offer."""

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dolq_engine.cli.options import PLUGINS, takes
from dolq_engine.errors import DolqError, unknown

if TYPE_CHECKING:
    from rich.table import Table

    from dolq_engine.plugin.registry import Registry

app = typer.Typer(invoke_without_command=True)


@app.callback()
@takes({"plugin": PLUGINS["plugin"]})
def plugins(context: typer.Context, **flags: Any) -> None:
    """List the components that plugins offer."""
    if context.invoked_subcommand:
        return
    from dolq_engine.cli.output import say, stdout

    registry = _registry(flags["plugin"])
    offers = sorted(registry.offers, key=lambda offer: (offer.kind, offer.name))
    rows = [
        (offer.kind, offer.name, offer.source.provider, _about(offer.component).split("\n")[0])
        for offer in offers
    ]
    rows += [
        ("preset", preset.name, preset.source.provider, f"Sets {', '.join(preset.settings)}.")
        for preset in registry.presets
    ]
    stdout().print(_table(("role", "name", "from", "what it does"), rows))
    defaults = registry.defaults
    names = [*defaults.proposers, defaults.optimizer, *defaults.evaluators, defaults.integrator]
    say(f"\nThe defaults are {', '.join(names)} and {defaults.backend}.", "", stdout())
    say("Those that need an LLM take part only if you ask for one.", "", stdout())
    for failure in registry.broken.values():
        say(f"Warning: {failure}", "yellow")


@app.command()
@takes({"plugin": PLUGINS["plugin"]})
def show(
    context: typer.Context, name: Annotated[str, typer.Argument(metavar="NAME")], **flags: Any
) -> None:
    """Describe a component and list its options."""
    from dolq_engine.cli.output import say, stdout

    assert context.parent
    registry = _registry([*(context.parent.params["plugin"] or ()), *(flags["plugin"] or ())])
    offers = [offer for offer in registry.offers if offer.name == name]
    if not offers:
        for source, failure in registry.broken.items():
            if source.name == name:
                raise DolqError(failure)
        raise unknown("component", name, sorted({offer.name for offer in registry.offers}))
    console = stdout()
    for offer in offers:
        say(f"{name}: {offer.kind} from {offer.source.provider}", "bold", console)
        say(f"{_about(offer.component)}\n", "", console)
        rows = [
            (
                f"{name}.{option}",
                inspect.formatannotation(field.annotation).replace("typing.", ""),
                "required"
                if field.is_required()
                else repr(field.get_default(call_default_factory=True)),
                field.description or "",
            )
            for option, field in offer.component.model_fields.items()
        ]
        headings = ("--set", "type", "default", "meaning")
        console.print(_table(headings, rows) if rows else "It has no options.")


def _registry(files: list[str] | None) -> Registry:
    from dolq_engine.plugin.registry import Registry

    return Registry(files or ())


def _about(component: type) -> str:
    return inspect.cleandoc(component.__doc__ or "")


def _table(headings: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> Table:
    from rich.table import Column, Table

    from dolq_engine.cli.output import safe

    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=None, header_style="dim", pad_edge=False)
    for row in rows:
        table.add_row(*map(safe, row))
    return table
