"""Makes machine code of graphs, or evaluates them with NumPy. It knows nothing of models."""
