"""Named entities and slots, as character offsets into a text."""
