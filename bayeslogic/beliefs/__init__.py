"""What is believed, however it is held (draws, tables or a grid), and what it can be asked."""
