"""`serve`: the web service, and the process that runs the loop behind it."""
