"""The one place that turns a ``pm.Model`` into fast functions, and caches them."""
