"""Where the model is kept: the metadata DB, the files, and the exchange between them."""
