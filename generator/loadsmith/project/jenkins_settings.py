"""The `jenkins` block of loadsmith.yaml."""

from loadsmith.model.definitions import Definition, Text


class JenkinsSettings(Definition):
    url: Text
