"""What users pass, turned into checked arrays and encoded labels."""
