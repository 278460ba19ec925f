"""What earlier releases named and stored: `names` redirects, `components` and `keys` adapt, `formats` migrates."""
