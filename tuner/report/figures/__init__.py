"""The report's plots as PNG or PDF files, sized for a paper."""
