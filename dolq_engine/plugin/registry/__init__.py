"""Loading plugins, and choosing the components of a run from what they offer."""

from dolq_engine.plugin.registry.catalogue import Registry

__all__ = ["Registry"]
