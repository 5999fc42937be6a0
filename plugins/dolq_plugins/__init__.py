"""The plugins that ship with dolq-engine. They import only `dolq_engine.api`."""
