"""Results as terminal text, figures and a page."""
