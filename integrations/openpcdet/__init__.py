"""OpenPCDet as a second back end."""
