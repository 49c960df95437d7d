"""The verbs: choose an engine, check it, escalate, wrap the result."""
