"""Measures detection accuracy against labeled scenes and ground truth layers."""
