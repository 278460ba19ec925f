"""All glue to MONAI's bundle runner: settings, workflows, packaging, and what earlier releases called things."""
