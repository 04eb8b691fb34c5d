"""Orders of growth as n → ∞: derived from the exact formulas, and held against the engine."""
