"""PV-RCNN (Shi et al., CVPR 2020), with OpenPCDet's semantics and parameter names."""
