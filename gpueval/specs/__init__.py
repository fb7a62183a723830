"""What is known of each metric, how metrics are named and gathered, and how a call reaches a formula."""
