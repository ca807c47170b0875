"""The charts of a placement result. Importing one of these modules imports matplotlib."""
