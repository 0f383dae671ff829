"""Training, scoring and deploying networks. Knows no GA and no space by name."""
