"""Files that go out to people and come back: queries, labels, and the completed table."""
