"""Jenkins: the jobs that build and promote releases, and the client that drives them."""
