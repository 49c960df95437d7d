"""All that we use of other libraries' private parts. ``tests/compat`` fails when one changes."""
