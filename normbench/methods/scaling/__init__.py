"""Methods that divide each sample by a size factor."""
