"""What is known before any label: the names of the classes, and a machine's guesses."""
