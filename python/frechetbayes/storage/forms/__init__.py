"""The forms of the package's classes, a module for each family. All are imported on first use."""
