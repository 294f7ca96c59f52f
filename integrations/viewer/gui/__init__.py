"""The viewer's Open3D window and panels."""
