"""From a sweep file to runs, and from runs to statistics. Needs no torch."""
