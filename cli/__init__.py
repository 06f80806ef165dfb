"""The optibiopsy command. Commands import their workflow late, so that --help is quick."""
