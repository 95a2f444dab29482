"""From the tables that users have to one checked table, and from results back to labelled output."""

from dmmi.data._apply import apply_to_rows, encode
from dmmi.data._read import read_table
from dmmi.data._schema import Accepts, Schema
from dmmi.data._score import score_rows

__all__ = ["Accepts", "Schema", "apply_to_rows", "encode", "read_table", "score_rows"]
