"""Results in the forms that other tools take, one file a form."""
