"""The parts of test_workspace_property.py. Start reading at case.py."""
