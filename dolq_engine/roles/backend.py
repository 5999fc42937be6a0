"""LLM backends send one request to a model and bring back its reply."""

from dolq_engine.roles.component import Component


class Backend(Component):
    pass
