"""Will this GPU stack run here, and if not, what fixes it?"""
