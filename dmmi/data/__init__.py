"""From the tables that users have to one checked table, and from results back to labelled output."""
