"""Function spaces, each with its tuned kernel."""
