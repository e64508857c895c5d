"""One streamed pass of a module over inputs."""
