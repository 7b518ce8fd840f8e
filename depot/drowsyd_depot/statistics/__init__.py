"""Statistics: totals for each trip segment, and their aggregation for the pages."""
