"""The labelling page: its server, a module of routes for each screen, and its files."""
