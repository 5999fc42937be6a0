"""Find the differential equations behind measured time series."""
