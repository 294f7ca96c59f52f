"""The label audit, and all that a reviewer is shown of a frame."""
