"""The sentences, charts, page and files of a decision."""
