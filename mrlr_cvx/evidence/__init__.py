"""Which of a fit's features and splits the data support."""
