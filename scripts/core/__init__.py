"""What every other part uses: faults, flags, files, options, the device, and `Anatomy`."""
