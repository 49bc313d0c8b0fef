"""One object from lidar and radar returns."""
