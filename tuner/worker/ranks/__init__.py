"""Starting a program's processes on their nodes, and finding them again."""
