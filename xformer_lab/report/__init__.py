"""Tables, figures and the page. Needs no torch."""
