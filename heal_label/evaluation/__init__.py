"""Average precision: our own, and by KITTI's protocol."""
