"""The steps that `mdata.Project` is made of."""
