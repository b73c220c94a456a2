"""Target ids, sites, and change between two dates."""
