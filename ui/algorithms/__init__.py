"""The Processing provider and its algorithms, each of which runs one engine task."""
