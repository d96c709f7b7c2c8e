"""Code shared by the algorithms: dialog parameters, layer inputs, outputs, styles, installer."""
