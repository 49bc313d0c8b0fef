"""Building a map from lidar scans: local maps, loop closure, a pose graph, and a last pass over the whole."""
