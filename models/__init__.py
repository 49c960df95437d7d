"""Worked problems. Each factory returns a plain ``pm.Model`` and samples nothing."""
