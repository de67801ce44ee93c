"""One base class per kind of data, and the encoding, reports, plots and saving that they call."""
