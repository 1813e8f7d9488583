"""The graph, its geometry and the conventions that every other package shares."""
