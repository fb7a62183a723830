"""Small mergeable reductions of the rows. Every metric is a formula over one."""
