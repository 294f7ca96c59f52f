"""The Open3D window over `heal_label.review`."""
