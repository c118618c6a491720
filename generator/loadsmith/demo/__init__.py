"""The example warehouse's source systems, and the tour that loads them."""
