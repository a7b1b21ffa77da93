"""The plant's register: its layers, findings, names and history."""
