"""Does a small quantum layer earn its parameters?"""
