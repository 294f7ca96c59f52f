"""The stages of PV-RCNN, as PyTorch modules."""
