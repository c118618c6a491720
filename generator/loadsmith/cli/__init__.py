"""The command line: thin callers that print what the other packages return."""
