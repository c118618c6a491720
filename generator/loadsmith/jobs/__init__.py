"""Steps that other tools carry out."""
