"""What the compiler hands to the runtime: the graph of loads, each load's steps, and the settings."""
