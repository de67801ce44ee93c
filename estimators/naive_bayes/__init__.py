"""What the naive Bayes models share: counting levels, predicting from tables, and evidence."""
