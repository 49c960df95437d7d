"""The widgets. They show a state and pass changes to it, and hold nothing of their own."""
