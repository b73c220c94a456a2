"""Labeled scenes, and the readers and writers of each dataset format."""
