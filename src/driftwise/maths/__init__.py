"""The papers' equations, each a small pure function."""
