"""From a file as its owner saved it to a clean dataset."""
