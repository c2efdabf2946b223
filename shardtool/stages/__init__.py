"""What can be done to samples between a source and a sink; a file for each."""
