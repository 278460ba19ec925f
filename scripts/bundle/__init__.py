"""All glue to MONAI's bundle runner: settings, workflows and packaging."""
