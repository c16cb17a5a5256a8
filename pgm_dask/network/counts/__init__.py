"""What is learned from counts of the coded table alone: tables of families, information, and a column's tree."""
