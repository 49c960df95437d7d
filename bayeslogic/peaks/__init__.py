"""Looking for lines whose number or place is not known."""
