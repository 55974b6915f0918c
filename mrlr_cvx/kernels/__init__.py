"""What compiled code is made of: compilation, vectors and elementary functions."""
