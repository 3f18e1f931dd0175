"""Tables, figures, pages and exports."""
