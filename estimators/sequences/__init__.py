"""Models of sentences: one row each, with its tokens as a list or separated by spaces."""
