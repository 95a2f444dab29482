"""Finding the terms, one at a time: backfitting, screening and refinement."""
