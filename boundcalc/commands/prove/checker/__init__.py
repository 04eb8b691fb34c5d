"""All that a proof by boxes has to trust. It works from the statement's text, in fractions and in Arb.

`inequalities` reduces a statement about sums to one coordinate, and lists what must hold there. For that,
`sectors` divides the coordinate's problems into cubes, on which `reader` writes each side in the exact
`terms`. `verifier` follows a proof's cuts of the cubes into boxes, and checks each box with the bounds of
`enclosures`. docs/boxes.md proves the lemmas that they use.
"""
