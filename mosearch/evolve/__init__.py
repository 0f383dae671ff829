"""Search algorithms over genomes. Nothing here knows about networks."""
