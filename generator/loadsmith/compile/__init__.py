"""From the model to checks, a graph, SQL steps and DAG files. Connects to nothing."""
