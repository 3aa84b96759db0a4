"""Records the traffic between a real client and a server, and judges such files later.

`layout`, `recorder`, `relay` and `tap` start with every tapped server, so they import nothing heavy.
"""
