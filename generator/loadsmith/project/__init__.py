"""A project folder: its settings, its builds and the commands that act on it as a whole."""
