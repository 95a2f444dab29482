"""The model of Liu, Chen and Huang (2020): a kernel on every block of features, centred on every row."""
