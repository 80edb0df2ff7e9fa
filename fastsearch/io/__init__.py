"""Files: saved models, the data that the command reads, and the predictions that it writes."""
