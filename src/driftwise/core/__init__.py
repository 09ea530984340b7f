"""What any verb needs and no verb owns: argument checks, units, warnings, threads, compiling and saved files."""
