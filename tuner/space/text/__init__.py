"""Parameter files as text: JSON as people type it, and other tools' sweep files."""
