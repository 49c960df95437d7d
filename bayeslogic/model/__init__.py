"""The one place that reads a ``pm.Model``: its graphs, its prior and its density."""
