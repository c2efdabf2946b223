"""What jobs over whole datasets share, and what joins samples to the arrays of `dsp`."""
