"""What is asked: expressions, spectra, Σ, files and the frozen Problem."""
