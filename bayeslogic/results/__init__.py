"""What an inference returns: tables, propositions, plots and files."""
