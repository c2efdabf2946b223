"""Where samples end: tars, loose files, manifests and indexes."""
