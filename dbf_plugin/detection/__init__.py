"""The detection pipeline, from a job to georeferenced targets."""
