"""Where a running trial's metrics come from. Each source keeps the attempt's metrics file up to date."""
