"""Finding rows by words or by likeness, and answering a screenful of them."""
