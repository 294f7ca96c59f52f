"""Point clouds and labels, in and out."""
