"""Private: the built-in plugins, one module each, named as upstream. None imports another."""
