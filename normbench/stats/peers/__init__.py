"""Published per-taxon tests, written from their descriptions and checked against R's outputs."""
