"""Tests that fail when a stored or public name changes.

`format-1/` and `release-0.4.0/` contain files that releases 0.1.0 and 0.4.0 wrote, with /home/dev
as the home directory. `public/` lists the public names of release 0.4.0. Never regenerate these
files or apply a rename to them: if a test fails, restore the name in the code.
"""
