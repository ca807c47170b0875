"""The papers' policies and ours."""
