"""Many fits at once, on the cores of one machine or on a cluster."""
