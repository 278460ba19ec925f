"""What leaves a results folder: tables, the methods text, DICOM and the shared copy."""
