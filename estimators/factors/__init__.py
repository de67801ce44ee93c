"""Models of tables of real measurements, with no outcome."""
