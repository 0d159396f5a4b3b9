"""The review screen: the draft as one editable list, above the closure plan."""
