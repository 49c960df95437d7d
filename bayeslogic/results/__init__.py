"""What the verbs return, with its summary and its file."""
