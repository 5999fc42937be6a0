"""The `library` proposer: general families of terms, with no LLM."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from pydantic import Field, PositiveInt

from dolq_engine.api import Context, Feedback, Proposer, Term, hookimpl
from dolq_plugins.library.families import Families
from dolq_plugins.library.growth import grow

# However many variables there are, any two may interact.
MOST_PRODUCTS = 2000


class Library(Proposer):
    """Plain terms first, then those with inner constants, then variations on the best terms."""

    informed: ClassVar[bool] = False

    shapes: PositiveInt = Field(400, description="The most shapes that one round adds.")

    def propose(self, feedback: Feedback, context: Context) -> Iterable[Term]:
        if "library" not in context.memory or feedback.round == 1:
            context.memory["library"] = Families(feedback, context)
        families: Families = context.memory["library"]
        if feedback.round == 1:
            terms = families.cheapest(families.plain(), self.shapes)
            return terms + families.cheapest(families.monomials([2]), MOST_PRODUCTS)
        terms = list(grow(feedback, families))
        if feedback.round == 2:
            terms += families.curved()
        return families.cheapest(terms, self.shapes)


@hookimpl
def dolq_proposers() -> Mapping[str, type[Proposer]]:
    return {"library": Library}
