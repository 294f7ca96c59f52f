"""From files and folders to frames."""
