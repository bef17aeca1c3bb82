"""Dynamic resource allocation: which devices exist, who holds them, and which ones a Pod's claims would get."""
