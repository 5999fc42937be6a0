"""From settings to a result: one job, batches of them, and runs played again."""
