"""A person answers: in the terminal, on a web page, or through files."""
