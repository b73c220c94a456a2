"""Detection results in a project: their files, layers, filter and review. No widgets."""
